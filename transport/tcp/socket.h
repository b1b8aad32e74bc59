#pragma once

#include "base/address.h"
#include "base/result.h"
#include "base/unique_fd.h"

namespace sluice::tcp {

/// A non-blocking socket of `address`'s family that sends at once and notices a vanished peer within two minutes.
/// Accepted sockets inherit both.
[[nodiscard]] Result<UniqueFd> open_socket(const Address& address);

void set_option(const UniqueFd& socket, int level, int name, int value);

}  // namespace sluice::tcp
