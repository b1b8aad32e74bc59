#pragma once

#include <set>
#include <string>
#include <vector>

#include "daemon/fabric/port.h"
#include "daemon/fabric/priorities.h"

namespace sluice::daemon::fabric {

struct Finding {
    enum class Severity { note, problem };

    Severity severity;
    /// A fixed word for scripts, such as "loss".
    std::string kind;
    /// A port, a data server or the daemon.
    std::string subject;
    std::string meaning;
    std::string remedy;
};

using Findings = std::vector<Finding>;

/// State, MTU and RoCE version.
[[nodiscard]] Findings diagnose_ports(const std::vector<Port>& ports);
/// `risen` is what the port counted during the interval.
[[nodiscard]] Findings diagnose_counters(const Port& port, const Counters& risen);
/// `dscps` are the marks that the server's packets carry.
[[nodiscard]] Findings diagnose_priorities(const Port& port, const std::optional<Priorities>& priorities,
                                           const std::set<unsigned>& dscps);

}  // namespace sluice::daemon::fabric
