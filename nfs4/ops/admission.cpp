#include "nfs4/ops/admission.h"

namespace sluice::nfs4::ops {

NfsResult<> admit(const config::Export& rules, const Peer& peer) {
    if (!rules.clients.admits(peer)) return fail(Status::access);
    if (rules.secure_ports && !peer.over_rdma && peer.address.port() >= IPPORT_RESERVED) return fail(Status::perm);
    return {};
}

fs::Credentials credentials_of(const rpc::Credential& credential, bool squash_root) {
    constexpr std::uint32_t nobody = 65534;
    if (credential.flavor != rpc::Flavor::sys) return {nobody, nobody, {}};

    // To the kernel an id of -1 means "stay as you are".
    const auto squash = [&](std::uint32_t id) { return id == UINT32_MAX || (squash_root && id == 0) ? nobody : id; };
    fs::Credentials credentials{squash(credential.sys.uid), squash(credential.sys.gid), {}};
    for (const std::uint32_t group : credential.sys.groups) credentials.groups.push_back(squash(group));
    return credentials;
}

}  // namespace sluice::nfs4::ops
