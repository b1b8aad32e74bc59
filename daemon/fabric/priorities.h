#pragma once

#include <bitset>
#include <map>
#include <optional>
#include <string>

#include "base/bytes.h"

namespace sluice::daemon::fabric {

/// An interface's data-centre bridging settings, as `dcb pfc show` and `dcb app show` print them.
struct Priorities {
    /// Asks the kernel. Nothing if the driver has no such settings.
    [[nodiscard]] static std::optional<Priorities> query(const std::string& interface);
    /// Reads the netlink reply to DCB_CMD_IEEE_GET.
    [[nodiscard]] static std::optional<Priorities> parse(Bytes reply);

    /// Nothing if the interface ignores DSCP, as it does while no DSCP is mapped.
    [[nodiscard]] std::optional<unsigned> priority_of(unsigned dscp) const;

    std::bitset<8> with_pfc;
    std::map<unsigned, unsigned> by_dscp;
};

}  // namespace sluice::daemon::fabric
