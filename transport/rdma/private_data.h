#pragma once

#include <array>
#include <cstdint>

#include "base/bytes.h"

namespace sluice::rdma {

/// Fits 4 KiB of file data with its headers, so a peer that offers as much needs no chunk for small I/O.
inline constexpr std::uint32_t max_inline_bytes = 5 * kibibyte;

/// What one end says of itself when it connects (RFC 8797). The defaults stand for a peer that says nothing.
struct PrivateData {
    /// Multiples of 1 KiB, which include the transport header.
    std::uint32_t send_bytes = kibibyte;
    std::uint32_t receive_bytes = kibibyte;
    bool remote_invalidation = false;

    [[nodiscard]] static PrivateData decode(Bytes bytes);
    [[nodiscard]] std::array<std::byte, 8> encode() const;
    /// What this end may do on a connection to `peer`.
    [[nodiscard]] PrivateData agreed_with(const PrivateData& peer) const;

    friend bool operator==(const PrivateData&, const PrivateData&) = default;
};

}  // namespace sluice::rdma
