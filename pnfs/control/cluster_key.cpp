#include "pnfs/control/cluster_key.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cstring>
#include <stdexcept>

#include "base/unique_fd.h"

namespace sluice::pnfs {
namespace {

constexpr std::size_t min_key_bytes = 32;
/// More than this adds nothing, so the rest of a longer file is not read.
constexpr std::size_t max_key_bytes = 4096;

}  // namespace

ClusterKey ClusterKey::load(const std::string& path) {
    const auto refusal = [&](std::string_view cause) {
        return std::runtime_error(fmt::format(
            "pnfs.key_file {}: {}. Every server of a cluster needs the same {} or more random bytes, with mode 0600",
            path, cause, min_key_bytes));
    };
    const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status {};
    if (!file || ::fstat(file.get(), &status) != 0) throw refusal(std::strerror(errno));
    if ((status.st_mode & (S_IRWXO | S_IWGRP)) != 0) throw refusal("other users can reach it");

    std::array<std::byte, max_key_bytes> bytes{};
    const ssize_t size = ::read(file.get(), bytes.data(), bytes.size());
    if (size < 0) throw refusal(std::strerror(errno));
    const Bytes secret = std::span(bytes).first(size);
    if (secret.size() < min_key_bytes) throw refusal(fmt::format("it has only {} bytes", size));
    return {Mac(secret, "control call"), Mac(secret, "control reply"), Mac(secret, "capability"),
            Mac(secret, "placement"), Mac(secret, "digest")};
}

}  // namespace sluice::pnfs
