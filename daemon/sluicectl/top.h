#pragma once

#include "daemon/sluicectl/invocation.h"

namespace sluice::daemon::ctl {

/// Shows rates, once an interval, until it has shown `count` of them or is interrupted.
bool top(const Invocation& invocation);

}  // namespace sluice::daemon::ctl
