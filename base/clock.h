#pragma once

#include <atomic>
#include <chrono>

namespace sluice {

using Instant = std::chrono::steady_clock::time_point;
using Duration = std::chrono::steady_clock::duration;

/// Monotonic time for leases and time-outs. Any thread may read it.
class Clock {
public:
    virtual ~Clock() = default;
    [[nodiscard]] virtual Instant now() const = 0;
};

class SteadyClock final : public Clock {
public:
    [[nodiscard]] Instant now() const override { return std::chrono::steady_clock::now(); }
};

/// Stands still until it is told to move.
class ManualClock final : public Clock {
public:
    [[nodiscard]] Instant now() const override { return now_.load(); }
    void advance(Duration step) { now_ = now_.load() + step; }

private:
    std::atomic<Instant> now_{Instant{std::chrono::hours(1)}};
};

}  // namespace sluice
