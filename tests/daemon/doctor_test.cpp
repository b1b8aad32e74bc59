#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>

#include <filesystem>
#include <fstream>

#include "daemon/fabric/diagnosis.h"
#include "tests/support/catch.h"
#include "tests/support/temp_dir.h"

namespace sluice::daemon::fabric {
namespace {

using Catch::Contains;
using Words = std::vector<std::string>;

const Words rxe_counters{"sent_pkts",    "duplicate_request", "out_of_seq_request", "rcvd_rnr_err",
                         "send_rnr_err", "rcvd_seq_err",      "retry_exceeded_err", "completer_retry_err"};
const Words mlx5_counters{
    "rx_write_requests",         "duplicate_request",     "out_of_buffer", "out_of_sequence", "packet_seq_err",
    "rnr_nak_retry_err",         "local_ack_timeout_err", "np_cnp_sent",   "rp_cnp_handled",  "roce_adp_retrans",
    "np_ecn_marked_roce_packets"};

/// A sample of sysfs with one healthy RoCE port.
struct Sysfs {
    explicit Sysfs(const Words& counters = mlx5_counters) {
        set("state", "4: ACTIVE");
        set("link_layer", "Ethernet");
        set("gid_attrs/ndevs/0", "eth7");
        set("gid_attrs/types/0", "IB/RoCE v1");
        set("gid_attrs/types/1", "RoCE v2");
        set("gid_attrs/types/2", "");
        write("class/net/eth7/mtu", "9000");
        for (const std::string& name : counters) set("hw_counters/" + name, "0");
    }

    void write(const std::string& path, const std::string& line) const {
        const auto file = std::filesystem::path(folder.path()) / path;
        std::filesystem::create_directories(file.parent_path());
        std::ofstream(file) << line << '\n';
    }

    void set(const std::string& file, const std::string& line) const {
        write("class/infiniband/dev0/ports/1/" + file, line);
    }
    [[nodiscard]] std::vector<Port> ports() const { return read_ports(folder.path()); }

    /// What the doctor says when the counters move to these values.
    [[nodiscard]] Findings after(const Counters& values) const {
        const Counters before = ports().at(0).counters;
        for (const auto& [name, value] : values) set("hw_counters/" + name, std::to_string(value));
        const Port port = ports().at(0);
        return diagnose_counters(port, rise(before, port.counters));
    }

    test::TempDir folder;
};

/// The kinds of the findings, with notes in brackets.
Words kinds(const Findings& findings) {
    Words words;
    for (const Finding& finding : findings) {
        words.push_back(finding.severity == Finding::Severity::note ? '(' + finding.kind + ')' : finding.kind);
    }
    return words;
}

TEST_CASE("mlx5 counters are told apart") {
    const auto [values, expected] = GENERATE(table<Counters, Words>({
        {{{"rx_write_requests", 90000}}, {}},
        {{{"out_of_buffer", 1}}, {"rnr-here"}},
        {{{"rnr_nak_retry_err", 1}}, {"rnr-at-peer"}},
        {{{"out_of_sequence", 20}, {"duplicate_request", 25}}, {"loss"}},
        {{{"packet_seq_err", 20}, {"duplicate_request", 2000}}, {"loss", "go-back-n"}},
        {{{"local_ack_timeout_err", 3}}, {"ack-timeout"}},
        {{{"np_cnp_sent", 500}}, {"cnp-without-ecn"}},
        {{{"np_cnp_sent", 500}, {"np_ecn_marked_roce_packets", 900}, {"rp_cnp_handled", 7}}, {}},
    }));
    CHECK(kinds(Sysfs().after(values)) == expected);
}

TEST_CASE("soft-RoCE counters are told apart") {
    const auto [values, expected] = GENERATE(table<Counters, Words>({
        {{{"sent_pkts", 90000}}, {}},
        {{{"send_rnr_err", 1}}, {"rnr-here"}},
        {{{"rcvd_rnr_err", 1}}, {"rnr-at-peer"}},
        {{{"rcvd_seq_err", 4}, {"completer_retry_err", 4}}, {"loss"}},
        {{{"completer_retry_err", 7}, {"retry_exceeded_err", 1}}, {"ack-timeout", "retries-exceeded"}},
    }));
    CHECK(kinds(Sysfs(rxe_counters).after(values)) == expected);
}

TEST_CASE("a finding gives the direction and its evidence") {
    CHECK(Sysfs().after({{"out_of_sequence", 3}}).at(0).meaning ==
          "Packet loss or reordering on the way to this host (out_of_sequence +3, packet_seq_err +0).");
    CHECK_THAT(Sysfs().after({{"packet_seq_err", 3}}).at(0).meaning, Contains("on the way from this host"));
    CHECK_THAT(Sysfs(rxe_counters).after({{"completer_retry_err", 3}}).at(0).meaning, Contains("Packet loss or ACK"));
}

TEST_CASE("an absent counter is not taken for zero") {
    const Sysfs old_driver({"np_cnp_sent"});
    CHECK(old_driver.after({{"np_cnp_sent", 500}}).empty());
    CHECK_FALSE(find_reading(old_driver.ports().at(0).counters, Event::ecn_marked));
}

TEST_CASE_METHOD(Sysfs, "only what rises during the interval is a problem") {
    CHECK(kinds(after({{"out_of_buffer", 4}, {"out_of_sequence", 4'294'967'290}})) == Words{"rnr-here", "loss"});
    CHECK(kinds(after({})) == Words{"(earlier-errors)"});
    CHECK_THAT(after({{"out_of_sequence", 5}}).at(0).meaning, Contains("out_of_sequence +5,"));
}

TEST_CASE_METHOD(Sysfs, "the state, MTU and RoCE version of ports are checked") {
    CHECK(diagnose_ports(ports()).empty());
    CHECK(kinds(diagnose_ports(read_ports(folder.path() + "/nothing"))) == Words{"no-device"});
    write("class/net/eth7/mtu", "1500");
    CHECK(ports().at(0).roce_mtu() == 1024);
    write("kernel/config/rdma_cm/dev0/ports/1/default_roce_mode", "IB/RoCE v1");
    write("class/infiniband/dev0/ports/2/state", "1: DOWN");
    CHECK(kinds(diagnose_ports(ports())) == Words{"roce-v1", "(small-mtu)", "(port-down)"});
    set("state", "2: INIT");
    CHECK(kinds(diagnose_ports(ports())) == Words{"port-down", "port-down"});
}

template <class T>
std::string raw(const T& value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string attribute(std::uint16_t type, std::string content) {
    const nlattr header{static_cast<std::uint16_t>(sizeof(nlattr) + content.size()), type};
    content.resize(NLA_ALIGN(content.size()));
    return raw(header) + content;
}

TEST_CASE_METHOD(Sysfs, "a DSCP whose priority has no PFC is named") {
    const auto rule = [](std::uint8_t selector, std::uint8_t priority, std::uint16_t value) {
        return attribute(DCB_ATTR_IEEE_APP, raw(dcb_app{selector, priority, value}));
    };
    const std::string rules = rule(IEEE_8021QAZ_APP_SEL_DSCP, 5, 24) + rule(IEEE_8021QAZ_APP_SEL_STREAM, 0, 26);
    const std::string reply = raw(nlmsghdr{.nlmsg_type = RTM_GETDCB}) + raw(dcbmsg{}) +
                              attribute(DCB_ATTR_IFNAME, "eth7.") +
                              attribute(DCB_ATTR_IEEE, attribute(DCB_ATTR_IEEE_PFC, raw(ieee_pfc{.pfc_en = 1 << 3})) +
                                                           attribute(DCB_ATTR_IEEE_APP_TABLE, rules));
    const auto priorities = Priorities::parse(bytes_of(reply));
    const Port port = ports().at(0);
    CHECK(diagnose_priorities(port, priorities, {26}).empty());
    CHECK(diagnose_priorities(port, priorities, {24}).at(0).meaning ==
          "DSCP 24 (traffic class 96) maps to priority 5, which has no PFC, so congestion drops packets.");
    CHECK(kinds(diagnose_priorities(port, priorities, {0})) == Words{"no-pfc"});
    CHECK(kinds(diagnose_priorities(port, Priorities{.with_pfc = 1 << 3}, {24})) == Words{"(dscp-ignored)"});
    CHECK_FALSE(Priorities::parse(bytes_of(reply).first(reply.size() - 1)));
    CHECK_FALSE(Priorities::query("lo"));
}

}  // namespace
}  // namespace sluice::daemon::fabric
