#pragma once

#include <array>

#include "base/address.h"

namespace sluice::verbs {

/// Where a connection request comes from. Its IP address is only what the peer wrote into it, while the GIDs decide
/// where packets go, so access rules may rely on the address only as far as the GIDs bear it out.
struct Origin {
    using Gid = std::array<std::uint8_t, 16>;
    enum class Fabric { roce, infiniband, iwarp };

    Fabric fabric{};
    Address claimed;
    Gid peer_gid{};
    Gid own_gid{};

    /// On RoCE a GID is an IP address. InfiniBand's cannot be compared with one, and iWARP's address is TCP's.
    [[nodiscard]] bool is_forged() const;
    [[nodiscard]] bool may_be_this_host() const { return fabric != Fabric::infiniband || peer_gid == own_gid; }
};

}  // namespace sluice::verbs
