#include "daemon/sluicectl/table.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/log.h"

namespace sluice::daemon::ctl {
namespace {

using Line = std::vector<std::string>;

std::string cell(const Json& row, const Column& column) {
    const Json::json_pointer field(column.field);
    return row.contains(field) && !row[field].is_null() ? column.style(row[field]) : "-";
}

std::string align(const std::vector<Line>& lines) {
    std::vector<std::size_t> widths(lines.front().size());
    for (const Line& line : lines) {
        for (std::size_t i = 0; i + 1 < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size() + 2);
    }
    std::string text;
    for (const Line& line : lines) {
        for (std::size_t i = 0; i < line.size(); ++i) text += fmt::format("{:{}}", line[i], widths[i]);
        text += '\n';
    }
    return text;
}

}  // namespace

std::string plain(const Json& value) {
    if (value.is_boolean()) return value.get<bool>() ? "yes" : "no";
    if (!value.is_string()) return value.dump();
    const auto text = value.get<std::string>();
    return text.empty() ? "-" : log::printable(text);
}

std::string size(const Json& bytes) {
    auto amount = bytes.get<double>();
    if (amount < 1024) return fmt::format("{:.0f} B", amount);
    std::string_view prefixes = "KMGTPE";
    while ((amount /= 1024) >= 1024) prefixes.remove_prefix(1);
    return fmt::format("{:.1f} {}iB", amount, prefixes.front());
}

std::string span(const Json& seconds) {
    const auto total = seconds.get<std::int64_t>();
    if (total < 60) return fmt::format("{}s", total);
    if (total < 3600) return fmt::format("{}m{:02}s", total / 60, total % 60);
    if (total < 86400) return fmt::format("{}h{:02}m", total / 3600, total / 60 % 60);
    return fmt::format("{}d{:02}h", total / 86400, total / 3600 % 24);
}

std::string delay(const Json& microseconds) {
    const auto amount = microseconds.get<double>();
    if (amount < 1e3) return fmt::format("{:.0f} us", amount);
    return amount < 1e6 ? fmt::format("{:.2f} ms", amount / 1e3) : fmt::format("{:.2f} s", amount / 1e6);
}

std::string table(const Json& rows, const std::vector<Column>& columns, const std::string& if_empty) {
    if (rows.empty()) return if_empty + '\n';
    std::vector<Line> lines(1);
    for (const Column& column : columns) lines.front().emplace_back(column.title);
    for (const Json& row : rows) {
        Line& line = lines.emplace_back();
        for (const Column& column : columns) line.push_back(cell(row, column));
    }
    return align(lines);
}

std::string sheet(const Json& object, const std::vector<Column>& columns) {
    std::vector<Line> lines;
    lines.reserve(columns.size());
    for (const Column& column : columns) lines.push_back({column.title, cell(object, column)});
    return align(lines);
}

}  // namespace sluice::daemon::ctl
