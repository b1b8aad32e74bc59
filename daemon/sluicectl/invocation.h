#pragma once

#include <chrono>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "daemon/admin/protocol.h"

/// sluicectl. Its functions throw what the user should read.
namespace sluice::daemon::ctl {

using Json = nlohmann::ordered_json;

/// The command line, apart from the command.
struct Invocation {
    /// Calls the daemon.
    [[nodiscard]] Json ask(admin::Procedure procedure) const;

    std::string socket;
    bool json = false;
    std::string subject;
    std::optional<std::uint32_t> count;
    std::chrono::duration<double> interval{};
    std::string sysfs;
};

}  // namespace sluice::daemon::ctl
