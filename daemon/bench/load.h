#pragma once

#include "daemon/bench/latencies.h"
#include "daemon/bench/plan.h"

namespace sluice::bench {

struct Measurement {
    Latencies latencies;
    std::chrono::duration<double> elapsed{};
    std::uint64_t bytes = 0;
    /// Calls that were answered DELAY or GRACE, and made again.
    std::uint64_t retries = 0;
    /// The plan's, unless the server granted fewer slots.
    std::uint32_t depth = 0;
    std::chrono::nanoseconds client_cpu{};
    std::chrono::nanoseconds server_cpu{};
};

/// Prepares the files, runs the plan and cleans up. Throws at the first failure or wrong answer.
[[nodiscard]] Measurement measure(const Plan& plan);

}  // namespace sluice::bench
