#pragma once

#include <set>
#include <string>
#include <vector>

#include "daemon/fabric/counters.h"

namespace sluice::daemon::fabric {

inline constexpr const char* system_sysfs = "/sys";

/// One port of an RDMA device. What the kernel does not say is empty.
struct Port {
    [[nodiscard]] std::string name() const { return device + '/' + number; }
    [[nodiscard]] bool is_active() const { return state == "ACTIVE"; }
    [[nodiscard]] bool is_roce() const { return !roce_versions.empty(); }
    /// The largest payload of a RoCE packet that fits the interface, or 0.
    [[nodiscard]] unsigned roce_mtu() const;

    std::string device;
    std::string number;
    std::string state;
    std::string link_layer;
    std::string rate;
    std::string interface;
    unsigned interface_mtu = 0;
    /// Of the GIDs in use: 1, 2 or both.
    std::set<int> roce_versions;
    /// The version that rdma_cm has been told to use, or 0.
    int chosen_roce_version = 0;
    Counters counters;
};

/// In the order of their names.
[[nodiscard]] std::vector<Port> read_ports(const std::string& sysfs);

}  // namespace sluice::daemon::fabric
