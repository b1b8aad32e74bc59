#pragma once

#include "nfs4/fs/types.h"
#include "nfs4/proto/attributes.h"
#include "transport/xdr/encoder.h"

/// NFSv4 ACLs (RFC 8881 6) stored as POSIX ACLs. Every POSIX ACL has an exact NFSv4 form. In the other direction what
/// POSIX cannot say is rounded toward less access.
namespace sluice::nfs4::ops {

inline constexpr std::size_t max_acl_entries = 1024;

void encode_acl(xdr::Encoder& encoder, const fs::Acl& acl, bool is_directory);
/// Blocks, to look up names.
[[nodiscard]] NfsResult<fs::Acl> to_posix(const std::vector<Ace>& aces, bool is_directory);

}  // namespace sluice::nfs4::ops
