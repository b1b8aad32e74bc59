#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"
#include "nfs4/proto/types.h"

namespace sluice::bench {

/// One run, as the command line describes it.
struct Plan {
    std::string work;
    Address server;
    std::string path;
    bool rdma = false;

    std::chrono::duration<double> duration{};
    std::uint32_t depth = 0;
    std::uint32_t connections = 0;
    std::uint32_t threads = 0;
    std::uint32_t users = 0;

    std::uint32_t files = 0;
    std::uint64_t file_bytes = 0;
    std::uint32_t io_bytes = 0;
    bool unaligned = false;
    bool sequential = false;
    bool keep = false;

    std::vector<pid_t> server_processes;
    bool json = false;
};

/// Gives nothing if it printed the help instead, and throws if the command line is wrong.
[[nodiscard]] std::optional<Plan> read_plan(int argc, const char* const* argv);

}  // namespace sluice::bench
