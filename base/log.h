#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

/// One line an event, from any thread. Control characters are escaped, so a peer's text cannot forge a line.
namespace sluice::log {

enum class Level { error = 3, warning = 4, info = 6, debug = 7 };  // syslog priorities

void write(Level level, fmt::string_view format, fmt::format_args arguments);

template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::error, format, fmt::make_format_args(args...));
}

template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::warning, format, fmt::make_format_args(args...));
}

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
    write(Level::info, format, fmt::make_format_args(args...));
}

/// `text` with control characters and invalid UTF-8 written as escapes.
[[nodiscard]] std::string printable(std::string_view text);

}  // namespace sluice::log
