#pragma once

#include "nfs4/proto/status.h"
#include "transport/xdr/encoder.h"

/// Users and groups as the protocol names them. With AUTH_SYS the number is the name (RFC 8881 5.9).
namespace sluice::nfs4::ops {

void encode_owner(xdr::Encoder& encoder, std::uint32_t id);

/// These take a number, or `name@domain` for a name that this host knows. They block.
[[nodiscard]] NfsResult<std::uint32_t> user_named(std::string_view name);
[[nodiscard]] NfsResult<std::uint32_t> group_named(std::string_view name);

}  // namespace sluice::nfs4::ops
