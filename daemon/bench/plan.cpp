#include "daemon/bench/plan.h"

#include <fmt/core.h>
#include <netdb.h>

#include <boost/program_options.hpp>
#include <charconv>
#include <iostream>
#include <thread>

#include "daemon/bench/work.h"

namespace sluice::bench {
namespace {

namespace po = boost::program_options;

constexpr std::uint64_t default_data_bytes = 128 * mebibyte;
constexpr std::uint64_t max_file_bytes = std::uint64_t{1} << 40U;
constexpr double max_seconds = 1e6;

po::options_description describe_options(Plan& plan) {
    const auto text = [](const char* preset) { return po::value<std::string>()->default_value(preset); };
    po::options_description options("Options", 110);
    auto add = options.add_options();
    add("transport", text("tcp"), "tcp or rdma");
    add("port", po::value<std::string>(), "2049 for tcp and 20049 for rdma");
    add("seconds", po::value<double>()->default_value(5), "how long to run");
    add("depth", text("32"), "operations in flight on each connection");
    add("connections", text("1"), "each is a client of its own");
    add("threads", po::value<std::string>(), "one for each connection, up to half the cores");
    add("size", text("4K"), "bytes in each READ or WRITE, up to 1M");
    add("files", text("1"), "how many files the operations spread over");
    add("file-size", po::value<std::string>(), "for reads and writes; 128M divided among the files");
    add("unaligned", po::bool_switch(&plan.unaligned), "start at any byte, not at multiples of the size");
    add("sequential", po::bool_switch(&plan.sequential), "go through each file in order, not at random");
    add("users", text("1"), "alternate between this many users, counting up from your own ID");
    add("keep", po::bool_switch(&plan.keep), "leave the files in place, and use those that an earlier run left");
    add("cpu-of", po::value(&plan.server_processes)->multitoken(), "also measure these processes: a local server's");
    add("json", po::bool_switch(&plan.json), "print the result as JSON");
    add("help", "print this");
    return options;
}

void print_help(const po::options_description& options) {
    std::cout << "Usage: sluice-bench WORK SERVER:/PATH [OPTION...]\n\n"
                 "Loads an NFSv4.1 server and checks what it answers. It makes a folder of its own in PATH, and\n"
                 "removes it afterwards.\n\nWork, and what counts as one operation:\n";
    for (const WorkKind& kind : work_kinds()) std::cout << fmt::format("  {:<14}{}\n", kind.name, kind.description);
    std::cout << '\n' << options;
}

/// A whole number from 1 to `most`, perhaps with K, M or G for a power of 1024.
std::uint64_t number(const po::variables_map& values, const char* name, std::uint64_t most, std::uint64_t preset = 0) {
    if (values[name].empty()) return preset;
    const auto& text = values[name].as<std::string>();
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    const std::string_view suffix(end);
    const std::size_t power = suffix.empty() ? 0 : std::string_view("..KkMmGg").find(suffix[0], 2) / 2;
    if (error != std::errc{} || suffix.size() > 1 || power > 3 || value == 0 || value > most >> (10 * power)) {
        throw std::invalid_argument(fmt::format("--{} must be a number from 1 to {}, not '{}'", name, most, text));
    }
    return value << (10 * power);
}

Address resolve(std::string host) {
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    addrinfo* found = nullptr;
    if (const int error = ::getaddrinfo(host.c_str(), nullptr, nullptr, &found)) {
        throw std::invalid_argument(fmt::format("cannot find '{}': {}", host, ::gai_strerror(error)));
    }
    const Address address(found->ai_addr);
    ::freeaddrinfo(found);
    return address;
}

void read_target(const po::variables_map& values, const std::string& target, Plan& plan) {
    const auto& transport = values["transport"].as<std::string>();
    if (transport != "tcp" && transport != "rdma") throw std::invalid_argument("--transport must be tcp or rdma");
    plan.rdma = transport == "rdma";
    const std::size_t colon = target.find(":/");
    if (colon == std::string::npos) throw std::invalid_argument("give WORK and SERVER:/PATH; see --help");
    plan.server = resolve(target.substr(0, colon)).with_port(number(values, "port", 65535, plan.rdma ? 20049 : 2049));
    plan.path = target.substr(colon + 1);
}

void read_load(const po::variables_map& values, Plan& plan) {
    const double seconds = values["seconds"].as<double>();
    if (!(seconds > 0 && seconds <= max_seconds)) throw std::invalid_argument("--seconds must be above 0, up to 1e6");
    plan.duration = std::chrono::duration<double>(seconds);
    plan.depth = number(values, "depth", 1024);
    plan.connections = number(values, "connections", 65536);
    const unsigned half_the_cores = std::max(1U, std::thread::hardware_concurrency() / 2);
    plan.threads = std::min<std::uint64_t>(plan.connections, number(values, "threads", 1024, half_the_cores));
    plan.users = number(values, "users", 65536);
    plan.files = number(values, "files", 100'000'000);
    plan.io_bytes = number(values, "size", nfs4::max_io_bytes);
    plan.file_bytes = number(values, "file-size", max_file_bytes,
                             std::max<std::uint64_t>(plan.io_bytes, default_data_bytes / plan.files));
    if (plan.file_bytes < plan.io_bytes) throw std::invalid_argument("--file-size must be at least --size");
}

}  // namespace

std::optional<Plan> read_plan(int argc, const char* const* argv) {
    Plan plan;
    std::string target;
    const po::options_description visible = describe_options(plan);
    po::options_description all;
    all.add(visible).add_options()("work", po::value(&plan.work))("target", po::value(&target));
    po::positional_options_description positional;
    positional.add("work", 1).add("target", 1);

    po::variables_map values;
    po::store(po::command_line_parser(argc, argv).options(all).positional(positional).run(), values);
    po::notify(values);
    if (values.contains("help")) {
        print_help(visible);
        return std::nullopt;
    }
    read_target(values, target, plan);
    read_load(values, plan);
    return plan;
}

}  // namespace sluice::bench
