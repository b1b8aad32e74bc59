#include "config/ini.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/trim.hpp>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <cstring>
#include <fstream>
#include <sstream>

#include "base/bytes.h"

namespace sluice::config {
namespace {

namespace po = boost::program_options;

constexpr std::size_t max_file_bytes = mebibyte;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

std::string read_text(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    std::string text;
    // In pieces: the allocator would keep a buffer of the largest size for each thread that ever reloads.
    for (std::array<char, 4 * kibibyte> piece{}; file && text.size() <= max_file_bytes;) {
        text.append(piece.data(), file.read(piece.data(), piece.size()).gcount());
    }
    if (text.size() > max_file_bytes) throw Error(path, "is larger than 1 MiB, so it cannot be a configuration file");
    if (!file.eof()) throw Error(path, fmt::format("cannot be read: {}", std::strerror(errno)));
    if (text.find('\0') != std::string::npos) throw Error(path, "holds NUL bytes, as UTF-16 does; save it as UTF-8");
    if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
    // A file whose lines end in a bare CR would otherwise be one long comment.
    if (text.find('\n') == std::string::npos) std::replace(text.begin(), text.end(), '\r', '\n');
    return text;
}

// Text pasted from a web page has no-break spaces for blanks. From the first quote on they are meant.
void replace_no_break_spaces(std::string& line) {
    constexpr std::string_view no_break_space = "\xC2\xA0";
    for (std::size_t at = 0; (at = line.find(no_break_space, at)) < line.find_first_of("\"'");) {
        line.replace(at, no_break_space.size(), " ");
    }
}

bool is_blank_or_comment(std::string_view text) {
    const std::size_t first = text.find_first_not_of(" \t");
    return first == std::string_view::npos || text[first] == '#' || text[first] == ';';
}

std::string section_of(const std::string& line, const std::string& origin) {
    const std::size_t end = line.find(']');
    if (end == std::string::npos || !is_blank_or_comment(line.substr(end + 1))) {
        throw Error(origin, fmt::format("\"{}\" is not a section header such as [export.data]", line));
    }
    return boost::trim_copy(line.substr(1, end - 1));
}

// Program_options ends a line at any '#', so those cross it as NUL, which the file cannot hold.
Assignment split(std::string line, const std::string& origin) {
    const std::string complaint = fmt::format("\"{}\" is not \"key = value\", a [section] or a comment", line);
    std::replace(line.begin(), line.end(), '#', '\0');
    std::istringstream stream(line);
    try {
        const po::options_description any_key;
        const po::option option = po::parse_config_file(stream, any_key, true).options.at(0);
        Assignment assignment{option.string_key, option.value.at(0), origin};
        for (auto* text : {&assignment.key, &assignment.value}) std::replace(text->begin(), text->end(), '\0', '#');
        return assignment;
    } catch (const po::error&) {
        throw Error(origin, complaint);
    }
}

void unquote(Assignment& assignment) {
    std::string& value = assignment.value;
    const std::size_t end = value.find(value.front(), 1);
    if (end == std::string::npos || !is_blank_or_comment(value.substr(end + 1))) {
        throw Error(assignment.origin,
                    fmt::format("{} = {}: one pair of quotes must enclose the whole value", assignment.key, value));
    }
    value = value.substr(1, end - 1);
}

// A comment starts only after a blank, so `/srv/a#b` stays whole.
void separate_comment(Assignment& assignment) {
    std::string& value = assignment.value;
    for (std::size_t at = 0; at < value.size(); ++at) {
        const bool may_start = at == 0 || value[at] == ' ' || value[at] == '\t';
        if (!may_start || !is_blank_or_comment(std::string_view(value).substr(at))) continue;
        assignment.comment = value.substr(at);
        value.resize(at);
    }
}

}  // namespace

IniFile IniFile::read(const std::string& path) {
    IniFile file;
    std::istringstream lines(read_text(path));
    int number = 0;
    for (std::string line; std::getline(lines, line);) {
        const std::string origin = fmt::format("{}:{}", path, ++number);
        replace_no_break_spaces(line);
        boost::trim(line);
        if (is_blank_or_comment(line)) continue;
        if (line.starts_with('[')) {
            file.headers.push_back({section_of(line, origin), origin});
            continue;
        }
        Assignment assignment = split(line, origin);
        if (!file.headers.empty()) assignment.key.insert(0, file.headers.back().section + '.');
        if (assignment.value.starts_with('"') || assignment.value.starts_with('\'')) {
            unquote(assignment);
        } else {
            separate_comment(assignment);
        }
        file.assignments.push_back(std::move(assignment));
    }
    return file;
}

}  // namespace sluice::config
