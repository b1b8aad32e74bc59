#include <fmt/core.h>

#include <array>
#include <boost/program_options.hpp>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/log.h"
#include "config/settings.h"
#include "config/spelling.h"
#include "daemon/admin/call.h"
#include "daemon/fabric/port.h"
#include "daemon/sluicectl/doctor.h"
#include "daemon/sluicectl/top.h"
#include "daemon/sluicectl/views.h"

namespace sluice::daemon::ctl {

Json Invocation::ask(admin::Procedure procedure) const {
    const admin::Answer answer = admin::call(socket, {procedure, subject, count.value_or(1)});
    if (!answer) throw std::runtime_error(answer.error());
    return Json::parse(*answer);
}

namespace {

namespace po = boost::program_options;
using admin::Procedure;

constexpr int exit_usage = 2;
constexpr double max_interval_seconds = 3600;

Json ask_and_print(const Invocation& invocation, Procedure procedure, std::string (*view)(const Json&)) {
    Json answer = invocation.ask(procedure);
    fmt::print("{}", invocation.json ? answer.dump(2) + '\n' : view(answer));
    return answer;
}

template <Procedure procedure, auto view>
bool show(const Invocation& invocation) {
    ask_and_print(invocation, procedure, view);
    return true;
}

template <Procedure procedure, auto view>
bool show_for_path(const Invocation& invocation) {
    Invocation absolute = invocation;
    absolute.subject = std::filesystem::absolute(invocation.subject);
    return show<procedure, view>(absolute);
}

bool ping(const Invocation& invocation) {
    const Json answer = ask_and_print(invocation, Procedure::ping, views::ping);
    return std::ranges::all_of(answer, [](const Json& client) { return client.at("answered") == client.at("count"); });
}

struct Command {
    std::string_view name;
    std::string_view subject;
    const char* purpose;
    bool (*run)(const Invocation&);
};

constexpr auto commands = std::to_array<Command>({
    {"status", "", "listeners, exports and totals", show<Procedure::status, views::status>},
    {"clients", "", "each client and the state it holds", show<Procedure::clients, views::clients>},
    {"connections", "", "each connection's credit ledger", show<Procedure::connections, views::connections>},
    {"data-servers", "", "health, space and pending work", show<Procedure::data_servers, views::data_servers>},
    {"layout", "FILE", "where a file's bytes are", show_for_path<Procedure::layout, views::layout>},
    {"top", "", "live rates, with the busiest operations and connections", top},
    {"doctor", "", "check the RDMA fabric, the limits and the data servers", doctor},
    {"reload", "", "read the configuration file again", show<Procedure::reload, views::reload>},
    {"evict", "CLIENT", "end a client's state; CLIENT is an id or an address", show<Procedure::evict, views::evict>},
    {"drain", "DATA_SERVER", "move every file off a data server", show<Procedure::drain, views::drain>},
    {"undrain", "DATA_SERVER", "put a data server back into use", show<Procedure::undrain, views::data_servers>},
    {"adopt", "PATH", "make files restored from a backup readable", show_for_path<Procedure::adopt, views::adopt>},
    {"ping", "CLIENT", "time callbacks to a client, or with --all to each", ping},
});

po::options_description options() {
    po::options_description options("Options");
    auto add = options.add_options();
    add("socket", po::value<std::string>()->value_name("PATH")->default_value(config::Server{}.admin_socket),
        "the daemon's admin_socket");
    add("json", "print JSON");
    add("all", "ping: every client");
    add("count", po::value<std::int64_t>()->value_name("N"),
        "ping: callbacks to each client (1); top: screens to show");
    add("interval", po::value<double>()->value_name("SECONDS")->default_value(2), "top, doctor: time between samples");
    add("sysfs", po::value<std::string>()->value_name("DIR")->default_value(fabric::system_sysfs),
        "doctor: where sysfs is mounted");
    add("help,h", "print this text");
    add("version", "print the version");
    return options;
}

std::string help() {
    std::ostringstream text;
    text << "Usage: sluicectl [--socket PATH] [--json] COMMAND\n\nCommands:\n";
    for (const Command& command : commands) {
        text << fmt::format("  {:22}{}\n", fmt::format("{} {}", command.name, command.subject), command.purpose);
    }
    text << '\n' << options();
    return text.str();
}

const Command& find_command(const std::string& name) {
    std::vector<std::string> names;
    for (const Command& command : commands) {
        if (command.name == name) return command;
        names.emplace_back(command.name);
    }
    throw po::error(fmt::format("unknown command \"{}\"; did you mean {}?", name, config::nearest(name, names)));
}

std::string subject_of(const Command& command, const std::vector<std::string>& words, bool all) {
    if (all && command.name != "ping") throw po::error("--all is only for ping");
    const bool wanted = !command.subject.empty() && !all;
    if (words.size() == (wanted ? 2 : 1) && !words.back().empty()) return wanted ? words.back() : "";
    throw po::error(fmt::format("usage: sluicectl {} {}", command.name,
                                command.name == "ping" ? "(CLIENT | --all) [--count N]" : command.subject));
}

Invocation to_invocation(const po::variables_map& given, std::string subject) {
    Invocation invocation{.socket = given["socket"].as<std::string>(),
                          .json = given.contains("json"),
                          .subject = std::move(subject),
                          .interval = std::chrono::duration<double>(given["interval"].as<double>()),
                          .sysfs = given["sysfs"].as<std::string>()};
    if (!(invocation.interval.count() >= 0 && invocation.interval.count() <= max_interval_seconds)) {
        throw po::error(fmt::format("--interval allows 0 to {:g} seconds", max_interval_seconds));
    }
    if (!given.contains("count")) return invocation;
    const auto count = given["count"].as<std::int64_t>();
    if (count < 1 || count > admin::max_ping_count)
        throw po::error(fmt::format("--count allows 1 to {}", admin::max_ping_count));
    invocation.count = static_cast<std::uint32_t>(count);
    return invocation;
}

int run(int argc, char** argv) {
    const po::options_description known = options();
    const po::parsed_options parsed = po::command_line_parser(argc, argv).options(known).run();
    const std::vector<std::string> words = po::collect_unrecognized(parsed.options, po::include_positional);
    po::variables_map given;
    po::store(parsed, given);
    if (given.contains("version") || given.contains("help")) {
        fmt::print("{}", given.contains("help") ? help() : "sluicectl " SLUICE_VERSION "\n");
        return EXIT_SUCCESS;
    }
    if (words.empty()) {
        fmt::print(stderr, "{}", help());
        return exit_usage;
    }
    const Command& command = find_command(words.front());
    const Invocation invocation = to_invocation(given, subject_of(command, words, given.contains("all")));
    return command.run(invocation) ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace sluice::daemon::ctl

int main(int argc, char** argv) try {
    return sluice::daemon::ctl::run(argc, argv);
} catch (const boost::program_options::error& error) {
    sluice::log::error("{}", error.what());
    return sluice::daemon::ctl::exit_usage;
} catch (const std::exception& error) {
    sluice::log::error("{}", error.what());
    return EXIT_FAILURE;
}
