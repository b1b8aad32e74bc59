#pragma once

#include <optional>
#include <string>

#include "base/address.h"
#include "base/clock.h"
#include "transport/rpc/connection.h"

namespace sluice::rpc {

/// Who may send what on one connection, at one moment.
struct Ledger {
    struct Calls {
        std::uint64_t granted = 0;
        std::uint64_t in_use = 0;
        std::uint64_t peak = 0;
        std::uint64_t served = 0;
    };

    struct Callbacks {
        /// MIN(our credits, the client's latest grant).
        std::uint64_t window = 0;
        std::uint64_t client_grant = 0;
        std::uint64_t outstanding = 0;
        std::uint64_t peak = 0;
        std::uint64_t queued = 0;
        /// Includes the prompts.
        std::uint64_t sent = 0;
        std::uint64_t prompts = 0;
        /// Callbacks that may be sent before the next forward reply. Empty where there is no such limit.
        std::optional<std::uint64_t> budget;
        /// From submission to sending.
        Duration mean_wait{};
        Duration longest_wait{};
    };

    /// What the device reports for an RDMA connection, and what the two ends agreed on.
    struct QueuePair {
        std::string device;
        std::uint32_t number = 0;
        std::uint32_t mtu_bytes = 0;
        /// 4.096 us * 2^n a try; 0 waits for ever.
        std::uint32_t ack_timeout_exponent = 0;
        std::uint32_t retry_count = 0;
        std::uint32_t rnr_retry = 0;
        std::uint32_t dscp = 0;
        std::uint32_t inline_call_bytes = 0;
        std::uint32_t inline_reply_bytes = 0;
        bool remote_invalidation = false;
        std::uint64_t receives_posted = 0;
    };

    ConnectionId id{};
    Peer peer;
    Duration age{};
    Calls calls;
    Callbacks callbacks;
    std::optional<QueuePair> queue_pair;

    [[nodiscard]] std::string_view transport() const { return peer.over_rdma ? "rdma" : "tcp"; }
    /// The credits in one line, for the log.
    [[nodiscard]] std::string to_string() const;
};

}  // namespace sluice::rpc
