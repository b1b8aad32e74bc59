#pragma once

#include <functional>
#include <vector>

#include "base/clock.h"
#include "nfs4/proto/types.h"

namespace sluice::daemon {

/// As nfs4::ops::Server::ping.
using SendPing = std::function<bool(nfs4::ClientId, std::function<void(bool answered)>)>;

struct PingPlan {
    std::vector<nfs4::ClientId> clients;
    std::uint32_t count = 1;
    /// How many to keep submitted to each client.
    std::uint32_t depth = 1;
};

struct PingTally {
    std::uint32_t sent = 0;
    std::uint32_t answered = 0;
    /// From submission to answer.
    Duration fastest = Duration::max();
    Duration slowest{};
    Duration total{};
    /// Until the last answer.
    Duration elapsed{};
};

/// Pings all clients at once and returns a tally for each. A client's first failure ends its turn. Blocks.
[[nodiscard]] std::vector<PingTally> ping_clients(const PingPlan& plan, const SendPing& send,
                                                  const std::function<bool()>& abandoned);

}  // namespace sluice::daemon
