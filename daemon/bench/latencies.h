#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "base/clock.h"

namespace sluice::bench {

/// A histogram with 64 buckets for each power of two, so a percentile is right to 1%.
class Latencies {
public:
    void record(std::chrono::nanoseconds latency) {
        const auto value = static_cast<std::uint64_t>(latency.count());
        const unsigned shift = std::max<unsigned>(std::bit_width(value), precision_bits + 1) - (precision_bits + 1);
        ++buckets_[(shift << precision_bits) + (value >> shift)];
        ++count_;
    }

    void merge(const Latencies& other) {
        for (std::size_t i = 0; i < buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
        count_ += other.count_;
    }

    [[nodiscard]] std::uint64_t count() const { return count_; }

    /// The latency that this share of the operations did not exceed.
    [[nodiscard]] std::chrono::nanoseconds percentile(double share) const {
        const auto rank = static_cast<std::uint64_t>(std::ceil(share * static_cast<double>(count_)));
        std::size_t bucket = 0;
        for (std::uint64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++bucket];
        const std::size_t shift = std::max<std::size_t>(bucket >> precision_bits, 1) - 1;
        const std::uint64_t lowest = (bucket - (shift << precision_bits)) << shift;
        return std::chrono::nanoseconds(lowest + (std::uint64_t{1} << shift) / 2);
    }

private:
    static constexpr unsigned precision_bits = 6;

    std::array<std::uint64_t, (65 - precision_bits) << precision_bits> buckets_{};
    std::uint64_t count_ = 0;
};

}  // namespace sluice::bench
