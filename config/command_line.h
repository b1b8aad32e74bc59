#pragma once

#include <string>
#include <vector>

#include "config/load.h"

namespace sluice::config {

/// What sluiced was asked to do.
struct CommandLine {
    enum class Action { serve, check, print, help, version };

    /// `arguments` excludes the program's name. Throws Error.
    [[nodiscard]] static CommandLine parse(const std::vector<std::string>& arguments);
    /// The options, and every key with its default and what it allows.
    [[nodiscard]] static std::string help();

    Action action = Action::serve;
    Source source;
};

}  // namespace sluice::config
