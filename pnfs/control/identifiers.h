#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>

#include "base/bytes.h"

namespace sluice::pnfs {

/// Drawn when a store directory is first used, so it outlasts any name or address.
enum class StoreId : std::uint64_t { none = 0 };
/// One run of a metadata server. A later run has a higher number.
enum class Incarnation : std::uint64_t { none = 0 };
/// Orders the layouts and the control calls of one incarnation.
enum class Serial : std::uint64_t { none = 0 };
/// Names a file's bytes in every store that holds some. Random.
using ObjectId = std::array<std::byte, 16>;

/// For identifiers that are random already.
struct RandomBytesHash {
    std::size_t operator()(const std::array<std::byte, 16>& bytes) const {
        std::size_t hash = 0;
        std::memcpy(&hash, bytes.data(), sizeof hash);
        return hash;
    }
};

/// Never 0.
[[nodiscard]] std::uint64_t random_number();
[[nodiscard]] std::string to_hex(StoreId store);
/// Relative to a store.
[[nodiscard]] std::string object_path(const ObjectId& object);
[[nodiscard]] std::int64_t wall_clock_nanoseconds();

}  // namespace sluice::pnfs
