#include "base/log.h"

#include <fmt/format.h>

#include <cstdio>

namespace sluice::log {

std::string printable(std::string_view text) {
    const std::string quoted = fmt::format("{:?}", text);
    std::string plain;
    for (std::size_t i = 1; i + 1 < quoted.size(); ++i) {
        const bool escaped_punctuation = quoted[i] == '\\' && (quoted[i + 1] == '"' || quoted[i + 1] == '\\');
        if (escaped_punctuation) ++i;
        plain += quoted[i];
    }
    return plain;
}

void write(Level level, fmt::string_view format, fmt::format_args arguments) {
    const char* prefix = level == Level::error ? "error: " : level == Level::warning ? "warning: " : "";
    std::fputs(fmt::format("{}{}\n", prefix, printable(fmt::vformat(format, arguments))).c_str(), stderr);
}

}  // namespace sluice::log
