#include "transport/verbs/origin.h"

#include <cstring>

namespace sluice::verbs {

bool Origin::is_forged() const {
    if (fabric != Fabric::roce) return false;
    sockaddr_in6 actual{.sin6_family = AF_INET6};
    std::memcpy(&actual.sin6_addr, peer_gid.data(), peer_gid.size());
    return !claimed.same_host(Address(reinterpret_cast<const sockaddr*>(&actual)));
}

}  // namespace sluice::verbs
