#pragma once

#include "daemon/admin/protocol.h"

namespace sluice::daemon::admin {

/// Asks the daemon that listens on `socket_path`, and waits.
[[nodiscard]] Answer call(const std::string& socket_path, Request request);

}  // namespace sluice::daemon::admin
