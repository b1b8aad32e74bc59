#pragma once

#include <string>

#include "base/result.h"
#include "config/settings.h"

namespace sluice::config {

struct Conflict {
    std::string key;
    std::string problem;
};

/// The rules that involve several keys, or the file system.
[[nodiscard]] Result<void, Conflict> cross_check(const Settings& settings);

}  // namespace sluice::config
