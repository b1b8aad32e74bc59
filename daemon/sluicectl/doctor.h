#pragma once

#include "daemon/sluicectl/invocation.h"

namespace sluice::daemon::ctl {

/// Examines this host's ports for one interval, and the daemon if it runs. Returns whether it found no problem.
bool doctor(const Invocation& invocation);

}  // namespace sluice::daemon::ctl
