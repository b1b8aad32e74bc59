#pragma once

#include <stdexcept>
#include <string>

namespace sluice::config {

/// A fault in the configuration.
class Error : public std::runtime_error {
public:
    /// `origin` is "FILE:LINE", "FILE" or "command line".
    Error(const std::string& origin, const std::string& problem) : std::runtime_error(origin + ": " + problem) {}
};

}  // namespace sluice::config
