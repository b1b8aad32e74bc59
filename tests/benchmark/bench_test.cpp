#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "daemon/bench/latencies.h"
#include "nfs4/ops/server.h"
#include "tests/support/catch.h"
#include "tests/support/nfs_server.h"

namespace sluice::bench {
namespace {

using Catch::Contains;
using nfs4::Op;

struct Outcome {
    bool succeeded;
    std::string output;
};

Outcome run(const test::NfsServer& server, std::string_view arguments) {
    const std::string command = fmt::format("'{}' {} 127.0.0.1:/data --port {} --seconds 0.02 --json 2>&1",
                                            SLUICE_BENCH, arguments, server.address().port());
    std::FILE* program = ::popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor): the test's own text
    std::string output(4096, '\0');
    output.resize(std::fread(output.data(), 1, output.size(), program));
    return {::pclose(program) == 0, output};
}

TEST_CASE("each kind of work makes the calls that it counts, and leaves nothing behind") {
    const auto [work, op] = GENERATE(table<std::string, Op>({{"getattr", Op::getattr},
                                                             {"lookup", Op::lookup},
                                                             {"read", Op::read},
                                                             {"write", Op::write},
                                                             {"write-sync", Op::write},
                                                             {"write-commit", Op::commit},
                                                             {"open", Op::close},
                                                             {"create", Op::remove},
                                                             {"readdir", Op::readdir},
                                                             {"lock", Op::locku}}));
    const test::NfsServer server;
    const Outcome outcome = run(server, work + " --connections 3 --files 5 --file-size 100K --size 5001 --unaligned");
    INFO(work << ": " << outcome.output);
    REQUIRE(outcome.succeeded);

    constexpr std::uint64_t set_up_calls = 50;
    const std::uint64_t counted = nlohmann::json::parse(outcome.output).at("operations");
    const std::uint64_t served = server.nfs().statistics().operations[static_cast<std::size_t>(op)];
    CHECK(counted >= 3 * 32);
    CHECK((served >= counted && served < counted + set_up_calls));
    CHECK(std::filesystem::is_empty(server.path("")));
    CHECK(server.nfs().clients().empty());
}

TEST_CASE("one wrong byte fails the run") {
    const test::NfsServer server;
    const std::string read = "read --keep --file-size 64K --size 64K";
    REQUIRE(run(server, read).succeeded);
    const std::string name = "sluice-bench-read-1x65536/0";
    std::string content = server.read_file(name);
    ++content.back();
    server.write_file(name, content);

    const Outcome outcome = run(server, read);
    CHECK_FALSE(outcome.succeeded);
    CHECK_THAT(outcome.output, Contains("other bytes than were written"));
}

TEST_CASE("a wrong command line is explained") {
    const test::NfsServer server;
    CHECK_THAT(run(server, "dance").output, Contains("no work called 'dance'"));
    for (const char* size : {"0", "2M", "4X", "K", "1Kb", "99999999999999999999"}) {
        CHECK_THAT(run(server, fmt::format("read --size {}", size)).output, Contains("--size must be a number"));
    }
}

TEST_CASE("percentiles are right to a hundredth") {
    Latencies latencies;
    for (std::int64_t microseconds = 1; microseconds <= 10'000; ++microseconds) {
        latencies.record(std::chrono::microseconds(microseconds));
    }
    for (const double share : {0.0001, 0.5, 0.99, 1.0}) {
        CHECK(static_cast<double>(latencies.percentile(share).count()) == Approx(share * 1e7).epsilon(0.01));
    }
}

}  // namespace
}  // namespace sluice::bench
