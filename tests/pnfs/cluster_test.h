#pragma once

#include <random>

#include "tests/pnfs/layout_client.h"
#include "tests/support/catch.h"

/// What the tests of a cluster share. They live in this namespace.
namespace sluice::test::cluster_test {

using namespace nfs4;
using daemon::admin::Procedure;
using Names = std::vector<std::string>;
namespace files = std::filesystem;

inline constexpr std::size_t unit = Cluster::unit;

/// No zeros, and different for each seed.
inline std::string text(std::size_t size, std::uint64_t seed = 1) {
    std::minstd_rand random(seed);
    std::string bytes(size, '\0');
    for (char& letter : bytes) letter = static_cast<char>('a' + random() % 26);
    return bytes;
}

inline std::string zeros(std::size_t size) {
    std::string bytes(size, '\0');
    return bytes;
}

/// Repeats a call to the metadata server for as long as it is told to wait.
inline Status patiently(const std::function<Status()>& call) {
    Status status = Status::delay;
    std::ignore = eventually([&] { return (status = call()) != Status::delay; });
    return status;
}

}  // namespace sluice::test::cluster_test
