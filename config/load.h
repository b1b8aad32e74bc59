#pragma once

#include <string>
#include <vector>

#include "config/error.h"
#include "config/settings.h"

namespace sluice::config {

inline constexpr const char* default_file = "/etc/sluice/sluice.conf";

/// One `key = value` as it was written.
struct Assignment {
    /// With its section: `rdma.credits`, `export.data.path`.
    std::string key;
    std::string value;
    std::string origin;
    /// What followed an unquoted value on its line, with the blanks between them.
    std::string comment;
};

/// Where the settings come from. A reload reads the same source again.
struct Source {
    std::string file = default_file;
    std::vector<Assignment> overrides;
};

/// Reads and checks everything. Throws Error with the place, the key and what is allowed.
[[nodiscard]] Settings load(const Source& source);

/// A file that loads as `settings`, with every key written out.
[[nodiscard]] std::string to_text(Settings settings);

/// Gives the keys of `wanted` that only a restart can change their `running` values. Returns those that differed.
/// Throws Error if the other keys conflict with those values.
std::vector<std::string> hold_back_restart_keys(Settings running, Settings& wanted);

}  // namespace sluice::config
