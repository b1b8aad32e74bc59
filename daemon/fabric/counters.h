#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

/// What the kernel says of this host's RDMA ports, and what that means.
namespace sluice::daemon::fabric {

/// A port's hw_counters, by the driver's names. They count for the whole port, never for one connection.
using Counters = std::map<std::string, std::uint64_t>;

enum class Event {
    rnr_sent,
    rnr_received,
    out_of_sequence,
    sequence_nak,
    ack_timeout,
    retransmission,
    duplicate,
    retries_exceeded,
    cnp_sent,
    ecn_marked,
    cnp_handled,
};

struct CounterKind {
    Event event;
    /// The same for every driver.
    const char* label;
    const char* meaning;
    /// Empty where the driver has none.
    const char* mlx5_name;
    const char* rxe_name;
};

inline constexpr auto counter_kinds = std::to_array<CounterKind>({
    {Event::rnr_sent, "rnr_sent", "Sends that found no Receive here", "out_of_buffer", "send_rnr_err"},
    {Event::rnr_received, "rnr_received", "Sends that found no Receive at a peer", "rnr_nak_retry_err", "rcvd_rnr_err"},
    {Event::out_of_sequence, "out_of_sequence", "gaps in arriving packets", "out_of_sequence", "out_of_seq_request"},
    {Event::sequence_nak, "sequence_nak", "gaps that peers reported", "packet_seq_err", "rcvd_seq_err"},
    {Event::ack_timeout, "ack_timeout", "ACKs that did not come in time", "local_ack_timeout_err", ""},
    {Event::retransmission, "retransmission", "times that sending started over", "roce_adp_retrans",
     "completer_retry_err"},
    {Event::duplicate, "duplicate", "packets that arrived again", "duplicate_request", "duplicate_request"},
    {Event::retries_exceeded, "retries_exceeded", "connections that ran out of retries",
     "req_transport_retries_exceeded", "retry_exceeded_err"},
    {Event::cnp_sent, "cnp_sent", "congestion notifications sent", "np_cnp_sent", ""},
    {Event::ecn_marked, "ecn_marked", "packets that arrived with an ECN mark", "np_ecn_marked_roce_packets", ""},
    {Event::cnp_handled, "cnp_handled", "congestion notifications obeyed", "rp_cnp_handled", ""},
});

struct Reading {
    std::string name;
    std::uint64_t value = 0;
};

/// Nothing if the driver does not count `event`.
[[nodiscard]] std::optional<Reading> find_reading(const Counters& counters, Event event);

/// What was counted between two looks. A counter that fell has wrapped or been reset, and counts from zero.
[[nodiscard]] Counters rise(const Counters& before, const Counters& after);

}  // namespace sluice::daemon::fabric
