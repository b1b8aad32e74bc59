#include "config/command_line.h"

#include <fmt/core.h>

#include <boost/program_options.hpp>
#include <sstream>

#include "config/keys.h"

namespace sluice::config {
namespace {

namespace po = boost::program_options;

constexpr const char* origin = "command line";

po::options_description options() {
    po::options_description options("Options");
    auto add = options.add_options();
    add("config,c", po::value<std::string>()->value_name("FILE")->default_value(default_file), "the settings");
    add("check", "validate the settings and exit");
    add("print", "validate the settings, print them all and exit");
    add("help,h", "print this text");
    add("version", "print the version");
    return options;
}

Assignment to_override(const po::option& option) {
    const std::string& word = option.original_tokens.front();
    if (option.string_key.find('.') == std::string::npos || !word.starts_with("--")) {
        throw Error(origin, fmt::format("\"{}\" is not an option; the file goes after --config. See --help", word));
    }
    if (option.value.empty()) throw Error(origin, fmt::format("{0} needs a value: {0}=VALUE", word));
    return {option.string_key, option.value.front(), origin};
}

}  // namespace

CommandLine CommandLine::parse(const std::vector<std::string>& arguments) try {
    const po::options_description known = options();
    const int style = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
    const auto parsed = po::command_line_parser(arguments).options(known).style(style).allow_unregistered().run();
    po::variables_map given;
    po::store(parsed, given);

    CommandLine line{.source = {.file = given["config"].as<std::string>()}};
    for (const po::option& option : parsed.options) {
        if (option.unregistered || option.position_key >= 0) line.source.overrides.push_back(to_override(option));
    }
    if (given.contains("check")) line.action = Action::check;
    if (given.contains("print")) line.action = Action::print;
    if (given.contains("version")) line.action = Action::version;
    if (given.contains("help")) line.action = Action::help;
    return line;
} catch (const po::error& error) {
    throw Error(origin, error.what());
}

std::string CommandLine::help() {
    std::ostringstream text;
    text << "Usage: sluiced [--config FILE] [--check] [--SECTION.KEY=VALUE...]\n"
            "Serves NFSv4.1 and 4.2 over RDMA and TCP. SIGHUP reloads the settings and SIGTERM stops it.\n\n"
         << options() << "\nKeys, which override the file, with their defaults:\n";
    Settings defaults = every_section("NAME");
    for (const Key& key : keys_of(defaults)) {
        const std::string value = key.presence == Presence::required ? "" : key.value.show();
        text << fmt::format("  --{}={}\n        {}\n", key.full_name(), value, key.value.allowed);
    }
    return text.str();
}

}  // namespace sluice::config
