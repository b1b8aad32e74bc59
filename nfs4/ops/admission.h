#pragma once

#include "config/settings.h"
#include "nfs4/fs/types.h"
#include "nfs4/proto/status.h"
#include "transport/rpc/message.h"

/// What an export's rules make of a peer and its credential.
namespace sluice::nfs4::ops {

/// Fails with ACCESS for a host that is not listed, and with PERM for a port that anyone could have bound.
[[nodiscard]] NfsResult<> admit(const config::Export& rules, const Peer& peer);

[[nodiscard]] fs::Credentials credentials_of(const rpc::Credential& credential, bool squash_root);

}  // namespace sluice::nfs4::ops
