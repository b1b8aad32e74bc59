#pragma once

#include <string>
#include <vector>

#include "daemon/sluicectl/invocation.h"

namespace sluice::daemon::ctl {

/// How a value is written in a table. Text is escaped, so a client's name cannot drive the terminal.
using Style = std::string (*)(const Json&);
[[nodiscard]] std::string plain(const Json& value);
[[nodiscard]] std::string size(const Json& bytes);
[[nodiscard]] std::string span(const Json& seconds);
[[nodiscard]] std::string delay(const Json& microseconds);

struct Column {
    const char* title;
    /// A JSON pointer into each row. What is absent shows as a dash.
    const char* field;
    Style style = plain;
};

/// A line for each element of `rows`, or the line `if_empty`.
[[nodiscard]] std::string table(const Json& rows, const std::vector<Column>& columns, const std::string& if_empty);
/// A line for each column of one object.
[[nodiscard]] std::string sheet(const Json& object, const std::vector<Column>& columns);

}  // namespace sluice::daemon::ctl
