#include "daemon/fabric/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>

namespace sluice::daemon::fabric {
namespace {

using enum Finding::Severity;

// With selective repeat a loss costs about one packet; going back repeats most of a window.
constexpr std::uint64_t go_back_n_duplicates_per_loss = 8;
constexpr unsigned full_roce_mtu = 4096;

/// Collects the findings about one port.
class Chart {
public:
    Chart(const Port& port, const Counters& risen) : port_(port), risen_(risen) {}

    [[nodiscard]] bool counts(Event event) const { return find_reading(risen_, event).has_value(); }
    [[nodiscard]] std::uint64_t operator[](Event event) const {
        return find_reading(risen_, event).value_or(Reading{}).value;
    }

    /// Adds a problem, with the counters that show it.
    void report(const char* kind, std::string_view meaning, std::initializer_list<Event> events, const char* remedy) {
        std::vector<std::string> evidence;
        for (const Event event : events) {
            if (const auto read = find_reading(risen_, event))
                evidence.push_back(fmt::format("{} +{}", read->name, read->value));
        }
        findings.push_back(
            {problem, kind, port_.name(), fmt::format("{} ({}).", meaning, fmt::join(evidence, ", ")), remedy});
    }

    Findings findings;

private:
    const Port& port_;
    const Counters& risen_;
};

void look_for_rnr(Chart& chart) {
    if (chart[Event::rnr_sent] > 0) {
        chart.report("rnr-here", "RNR: a peer's Send found no Receive posted on this host", {Event::rnr_sent},
                     "A peer went past its credits, or a program here is short of Receives. Compare PEAK with GRANTED "
                     "in `sluicectl connections`. An NFS client on this host counts here too.");
    }
    if (chart[Event::rnr_received] > 0) {
        chart.report("rnr-at-peer", "RNR: a Send from this host found no Receive posted at the peer",
                     {Event::rnr_received},
                     "If the sender was sluiced, its log names the peer and the credit ledger; try a lower "
                     "rdma.callback_credits. Raising rnr_retry only hides the fault.");
    }
}

void look_for_loss(Chart& chart) {
    const std::uint64_t gaps = chart[Event::out_of_sequence] + chart[Event::sequence_nak];
    if (gaps > 0) {
        const char* way = chart[Event::sequence_nak] == 0      ? "to"
                          : chart[Event::out_of_sequence] == 0 ? "from"
                                                               : "to and from";
        chart.report("loss", fmt::format("Packet loss or reordering on the way {} this host", way),
                     {Event::out_of_sequence, Event::sequence_nak},
                     "Look for drops on the switch ports and in `ethtool -S`, check that PFC or ECN covers this "
                     "traffic, and that no bond or router sprays one flow over several paths.");
    }
    // rxe counts neither time-outs nor gaps in the answers to its RDMA Reads; it retransmits after both.
    const bool unasked = !chart.counts(Event::ack_timeout) && chart[Event::retransmission] > chart[Event::sequence_nak];
    if (chart[Event::ack_timeout] > 0 || unasked) {
        chart.report(
            "ack-timeout",
            unasked ? "Packet loss or ACK timeouts: this host sent again without a peer asking it to"
                    : "ACK timeouts: packets or their ACKs were lost, or a peer stalled",
            {Event::ack_timeout, Event::retransmission},
            "Each timeout stalls its connection for its whole length. Cure the loss and check that the MTU is the "
            "same along the path; meanwhile a lower rdma.ack_timeout_ms shortens the stalls.");
    }
    if (chart[Event::retries_exceeded] > 0) {
        chart.report("retries-exceeded", "Connections broke because a peer stopped answering",
                     {Event::retries_exceeded},
                     "Check that the peer is up and reachable. If it is only slow, raise rdma.ack_timeout_ms.");
    }
    if (gaps > 0 && chart[Event::duplicate] >= gaps * go_back_n_duplicates_per_loss) {
        chart.report("go-back-n",
                     fmt::format("About {} duplicates arrive for each loss, the sign of go-back-N: a sender repeats "
                                 "everything after a lost packet",
                                 chart[Event::duplicate] / gaps),
                     {Event::duplicate, Event::out_of_sequence, Event::sequence_nak},
                     "If you expect selective repeat, check that the adapters at both ends have it turned on. "
                     "Otherwise make the path lossless. Soft-RoCE always goes back.");
    }
}

void look_for_congestion(Chart& chart) {
    if (chart[Event::cnp_sent] > 0 && chart.counts(Event::ecn_marked) && chart[Event::ecn_marked] == 0) {
        chart.report(
            "cnp-without-ecn",
            "The adapter sent congestion notifications though no packet had an ECN mark, so it is reacting to loss",
            {Event::cnp_sent, Event::ecn_marked},
            "Turn on ECN marking for this traffic's queue on the switches, at a threshold below where they drop.");
    }
}

/// What breaks a connection is over before anyone runs the doctor, so its history is worth a note.
void recall_history(const Port& port, Chart& chart) {
    std::vector<std::string> evidence;
    for (const Event event : {Event::rnr_sent, Event::rnr_received, Event::retries_exceeded}) {
        const auto total = find_reading(port.counters, event);
        if (total && total->value > 0 && chart[event] == 0)
            evidence.push_back(fmt::format("{} {}", total->name, total->value));
    }
    if (evidence.empty()) return;
    chart.findings.push_back({note, "earlier-errors", port.name(),
                              fmt::format("Errors were counted before this interval ({}).", fmt::join(evidence, ", ")),
                              "If sluiced lost a connection to them, its log says which and why."});
}

void check_roce(const Port& port, Findings& findings) {
    if (!port.roce_versions.contains(2) || port.chosen_roce_version == 1) {
        findings.push_back(
            {problem, "roce-v1", port.name(),
             "Connections use RoCE v1, which has no IP header: no routing, DSCP or ECN, and no v2 peers.",
             fmt::format("If the adapter has v2, write \"RoCE v2\" to "
                         "/sys/kernel/config/rdma_cm/{}/ports/{}/default_roce_mode.",
                         port.device, port.number)});
    }
    if (port.interface_mtu != 0 && port.roce_mtu() < full_roce_mtu) {
        findings.push_back({note, "small-mtu", port.name(),
                            fmt::format("The MTU of {} is {}, so RoCE packets carry {} bytes of a possible 4096.",
                                        port.interface, port.interface_mtu, port.roce_mtu()),
                            "For more throughput, set an MTU of 4200 or more on every host and switch of the path."});
    }
}

}  // namespace

Findings diagnose_ports(const std::vector<Port>& ports) {
    if (ports.empty()) {
        return {{problem, "no-device", "host", "There is no RDMA device, so only TCP can be served.",
                 "Load the adapter's driver, or add soft-RoCE: modprobe rdma_rxe && rdma link add rxe0 type rxe netdev "
                 "INTERFACE. If TCP is all you want, set rdma.listen = off."}};
    }
    // The second port of an adapter is often left without a cable.
    const bool any_active = std::ranges::any_of(ports, &Port::is_active);
    Findings findings;
    for (const Port& port : ports) {
        if (!port.is_active()) {
            findings.push_back({any_active ? note : problem, "port-down", port.name(),
                                fmt::format("The port is {}, not ACTIVE.", port.state),
                                port.state == "INIT"
                                    ? "Start a subnet manager, such as opensm, on this fabric."
                                    : "Check the cable and the switch port, and that the interface is up."});
        } else if (port.is_roce()) {
            check_roce(port, findings);
        }
    }
    return findings;
}

Findings diagnose_counters(const Port& port, const Counters& risen) {
    Chart chart(port, risen);
    look_for_rnr(chart);
    look_for_loss(chart);
    look_for_congestion(chart);
    recall_history(port, chart);
    return std::move(chart.findings);
}

Findings diagnose_priorities(const Port& port, const std::optional<Priorities>& priorities,
                             const std::set<unsigned>& dscps) {
    Findings findings;
    if (!priorities) return findings;
    for (const unsigned dscp : dscps) {
        const std::string mark = fmt::format("DSCP {} (traffic class {})", dscp, dscp * 4);
        const auto priority = priorities->priority_of(dscp);
        // Unmarked traffic on a port with no PFC at all is a fabric that is lossy by design.
        const auto severity = dscp == 0 && priorities->with_pfc.none() ? note : problem;
        if (!priority && dscp != 0) {
            findings.push_back(
                {note, "dscp-ignored", port.name(),
                 fmt::format("Packets carry {}, but {} maps no DSCP to a priority, so the VLAN's priority "
                             "decides whether PFC covers them.",
                             mark, port.interface),
                 fmt::format("To go by DSCP: dcb app add dev {} dscp-prio {}:{}", port.interface, dscp, dscp / 8)});
        } else if (priority && !priorities->with_pfc[*priority]) {
            findings.push_back(
                {severity, "no-pfc", port.name(),
                 fmt::format("{} maps to priority {}, which has no PFC, so congestion drops packets.", mark, *priority),
                 fmt::format("Set rdma.dscp to a value whose priority has PFC, or run `dcb pfc set dev {} "
                             "prio-pfc {}:on` and do the same on the switches.",
                             port.interface, *priority)});
        }
    }
    return findings;
}

}  // namespace sluice::daemon::fabric
