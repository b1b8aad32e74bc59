#pragma once

#include <optional>
#include <string>

#include "config/settings.h"

namespace sluice::verbs {

inline constexpr std::string_view memlock_remedy =
    "raise the limit on locked memory with LimitMEMLOCK=infinity in the unit, or `ulimit -l unlimited`";
inline constexpr std::string_view device_remedy =
    "load the adapter's driver and rdma_ucm, or add soft-RoCE with `rdma link add rxe0 type rxe netdev INTERFACE`";

struct DeviceLimits {
    std::string name;
    int queue_entries = 0;
    int completion_entries = 0;
};

[[nodiscard]] bool has_device();

/// Why the device cannot back the credits of `settings` with Receives, with the remedy.
[[nodiscard]] std::optional<std::string> find_obstacle(const config::Rdma& settings, const DeviceLimits& device);

/// Why this host's devices or this process's memlock limit cannot serve `settings`, with the remedy. Nothing if they
/// can, or if there is no device to ask.
[[nodiscard]] std::optional<std::string> find_obstacle(const config::Rdma& settings);

}  // namespace sluice::verbs
