#include <fmt/core.h>
#include <sys/resource.h>

#include <nlohmann/json.hpp>

#include "daemon/bench/load.h"

namespace sluice::bench {
namespace {

using Json = nlohmann::ordered_json;

double microseconds(std::chrono::duration<double, std::micro> time) {
    return time.count();
}

Json summarise(const Plan& plan, const Measurement& result) {
    const auto operations = static_cast<double>(result.latencies.count());
    const auto latency = [&](double share) { return microseconds(result.latencies.percentile(share)); };
    Json summary{
        {"work", plan.work},
        {"transport", plan.rdma ? "rdma" : "tcp"},
        {"connections", plan.connections},
        {"depth", result.depth},
        {"seconds", result.elapsed.count()},
        {"operations", result.latencies.count()},
        {"retries", result.retries},
        {"operations_per_second", operations / result.elapsed.count()},
        {"mib_per_second", static_cast<double>(result.bytes) / mebibyte / result.elapsed.count()},
        {"latency_us", {{"p50", latency(0.5)}, {"p99", latency(0.99)}, {"p99.9", latency(0.999)}, {"max", latency(1)}}},
        {"client_cpu_us_per_operation", microseconds(result.client_cpu) / operations}};
    if (!plan.server_processes.empty()) {
        summary["server_cpu_us_per_operation"] = microseconds(result.server_cpu) / operations;
    }
    return summary;
}

void print_text(const Plan& plan, const Json& summary) {
    const auto figure = [&](const char* name) { return summary[name].get<double>(); };
    fmt::print("{} over {}, {} x depth {}, {:.1f} s\n", plan.work, plan.rdma ? "RDMA" : "TCP", plan.connections,
               figure("depth"), figure("seconds"));
    fmt::print("  {:.0f} operations/s", figure("operations_per_second"));
    if (figure("mib_per_second") > 0) fmt::print(", {:.1f} MiB/s", figure("mib_per_second"));
    if (figure("retries") > 0) fmt::print(", {} calls repeated after DELAY or GRACE", figure("retries"));
    fmt::print("\n  latency in us:");
    for (const auto& item : summary["latency_us"].items())
        fmt::print("  {} {:.1f}", item.key(), item.value().get<double>());
    fmt::print("\n  CPU in us an operation:  client {:.2f}", figure("client_cpu_us_per_operation"));
    if (!plan.server_processes.empty()) fmt::print("  server {:.2f}", figure("server_cpu_us_per_operation"));
    fmt::print("\n");
}

void allow_many_connections() {
    rlimit descriptors{};
    ::getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &descriptors);
}

void run(const Plan& plan) {
    allow_many_connections();
    const Json summary = summarise(plan, measure(plan));
    if (plan.json) {
        fmt::print("{}\n", summary.dump());
    } else {
        print_text(plan, summary);
    }
}

}  // namespace
}  // namespace sluice::bench

int main(int argc, char** argv) {
    try {
        if (const auto plan = sluice::bench::read_plan(argc, argv)) sluice::bench::run(*plan);
        return 0;
    } catch (const std::exception& error) {
        fmt::print(stderr, "sluice-bench: {}\n", error.what());
        return 1;
    }
}
