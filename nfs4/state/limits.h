#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

/// Bounds on what clients can make the server hold. docs/protocol.md says what happens past each.
namespace sluice::nfs4::state::limits {

inline constexpr std::size_t clients = 16384;
inline constexpr std::size_t sessions = 16384;
inline constexpr std::size_t sessions_per_client = 16;
inline constexpr std::size_t connections_per_session = 64;
inline constexpr std::uint32_t slots_per_session = 256;
inline constexpr std::uint32_t operations_per_compound = 128;
inline constexpr std::uint32_t cached_reply_bytes = 4096;

/// Opens, lock owners, delegations and layouts together.
inline constexpr std::size_t states = 1 << 20;
inline constexpr std::size_t states_per_client = 1 << 17;
/// Of one client, for opens and for locks each. A call on a file looks at all its owners, so this bounds that time.
inline constexpr std::size_t owners_per_file = 4096;
inline constexpr std::size_t delegations = 1 << 15;
inline constexpr std::size_t delegations_per_client = 1 << 13;
inline constexpr std::size_t locked_ranges_per_client = 1 << 16;
inline constexpr std::size_t lock_waiters_per_file = 1024;

/// How long a silent client keeps state that nobody asks for.
inline constexpr std::chrono::hours courtesy{1};
/// The same, in leases, if it has locks or layouts: local processes and data servers cannot ask for those.
inline constexpr int courtesy_leases_with_locks = 3;

}  // namespace sluice::nfs4::state::limits
