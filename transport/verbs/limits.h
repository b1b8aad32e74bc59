#pragma once

#include <optional>
#include <string>

#include "config/settings.h"

namespace sluice::verbs {

[[nodiscard]] bool has_device();

/// Why this host's devices or this process's memlock limit cannot serve `settings`, with the remedy. Nothing if they
/// can, or if there is no device to ask.
[[nodiscard]] std::optional<std::string> find_obstacle(const config::Rdma& settings);

}  // namespace sluice::verbs
