#pragma once

#include "daemon/admin/listener.h"
#include "daemon/instance.h"

namespace sluice::daemon {

/// The daemon's side of sluicectl's commands. Any thread that may block may call it.
class Commands {
public:
    /// Reads the file again and returns the keys that need a restart, or throws.
    using Reload = std::function<std::vector<std::string>()>;

    Commands(Instance& instance, Reload reload) : instance_(instance), reload_(std::move(reload)) {}

    admin::Answer operator()(const admin::Request& request, const admin::Abandoned& abandoned) const;

private:
    Instance& instance_;
    Reload reload_;
};

}  // namespace sluice::daemon
