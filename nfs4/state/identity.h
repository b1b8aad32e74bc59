#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace sluice::nfs4::state {

/// What stays the same for one state directory.
struct Identity {
    std::array<std::byte, 16> server{};
    /// Signs file handles.
    std::array<std::byte, 32> secret{};
    /// Rises at each start.
    std::uint32_t boot = 0;
};

}  // namespace sluice::nfs4::state
