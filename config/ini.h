#pragma once

#include <string>
#include <vector>

#include "config/load.h"

namespace sluice::config {

/// A file's text taken apart, with no knowledge of the keys.
struct IniFile {
    struct Header {
        std::string section;
        std::string origin;
    };

    /// Throws Error.
    [[nodiscard]] static IniFile read(const std::string& path);

    std::vector<Header> headers;
    std::vector<Assignment> assignments;
};

}  // namespace sluice::config
