#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"

/// The ONC RPC program between sluicectl and the daemon, on a Unix socket:
///
///     struct { bool ok; string text<>; } PROCEDURE(struct { string subject<>; unsigned count; })
namespace sluice::daemon::admin {

inline constexpr std::uint32_t rpc_program = 0x2051'ce00;  // in the range for local use (RFC 5531 8.3)
inline constexpr std::uint32_t rpc_version = 1;

enum class Procedure : std::uint32_t {
    status = 1,
    clients,
    connections,
    data_servers,
    limits,
    layout,
    reload,
    evict,
    drain,
    ping,
    undrain,
    adopt
};
inline constexpr Procedure last_procedure = Procedure::adopt;

struct Request {
    Procedure procedure{};
    /// A client, a file or a data server. Empty asks `ping` for all clients.
    std::string subject;
    std::uint32_t count = 0;
};

/// A JSON document, or why there is none.
using Answer = Result<std::string, std::string>;

inline constexpr std::uint32_t max_ping_count = 1'000'000;

}  // namespace sluice::daemon::admin
