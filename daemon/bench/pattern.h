#pragma once

#include <random>
#include <vector>

#include "nfs4/proto/types.h"

namespace sluice::bench {

/// What every byte of every file should be. Random bytes repeat with a prime period, so data from a wrong block or
/// file differs, and neither writing nor checking has to compute any.
class Pattern {
public:
    explicit Pattern(std::uint32_t seed) : bytes_(period + nfs4::max_io_bytes) {
        std::mt19937 random(seed);
        for (std::size_t i = 0; i < bytes_.size(); ++i) {
            bytes_[i] = i < period ? static_cast<std::byte>(random()) : bytes_[i - period];
        }
    }

    [[nodiscard]] Bytes at(std::uint32_t file, std::uint64_t offset, std::size_t size) const {
        return Bytes(bytes_).subspan((offset + file * file_shift) % period, size);
    }

    [[nodiscard]] bool matches(std::uint32_t file, std::uint64_t offset, Bytes data) const {
        // A period at a time, so that the expected bytes stay in the processor's cache.
        for (std::size_t done = 0; done < data.size(); done += period) {
            const Bytes piece = data.subspan(done, std::min(period, data.size() - done));
            if (!same_bytes(piece, at(file, offset, piece.size()))) return false;
        }
        return true;
    }

private:
    static constexpr std::size_t period = 32749;
    static constexpr std::uint64_t file_shift = 7919;

    std::vector<std::byte> bytes_;
};

}  // namespace sluice::bench
