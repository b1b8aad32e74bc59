#pragma once

#include <atomic>
#include <cstdint>

namespace sluice {

/// A statistic that one thread at a time writes and any thread reads, so counting needs no locked instruction.
class Counter {
public:
    void add(std::uint64_t amount = 1) { set(value() + amount); }
    void set(std::uint64_t value) { value_.store(value, std::memory_order_relaxed); }
    [[nodiscard]] std::uint64_t value() const { return value_.load(std::memory_order_relaxed); }

private:
    std::atomic<std::uint64_t> value_{0};
};

}  // namespace sluice
