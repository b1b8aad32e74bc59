#pragma once

#include "daemon/bench/plan.h"
#include "nfs4/client/session.h"

namespace sluice::bench {

using nfs4::client::Results;
using nfs4::client::Session;

/// A session of a new client, as the calling user. Throws if there can be none.
[[nodiscard]] Session connect(const Plan& plan, std::uint32_t slots);

[[noreturn]] void give_up(std::string_view doing, nfs4::Status status);

/// Any failure ends the run.
template <class T>
T must(nfs4::NfsResult<T> result, std::string_view doing) {
    if (!result) give_up(doing, result.error().status);
    if constexpr (!std::is_void_v<T>) return *std::move(result);
}

/// Whether the server asks for the call to be made again.
[[nodiscard]] inline bool is_temporary(nfs4::Status status) {
    return status == nfs4::Status::delay || status == nfs4::Status::grace;
}

/// Makes calls 0 to `count` - 1, as many at a time as there are slots. `add` writes a call's operations, and `read`
/// takes its results.
void pipeline(Session& session, std::uint64_t count,
              const std::function<void(std::uint64_t index, nfs4::client::Compound&)>& add,
              const std::function<void(std::uint64_t index, Results&)>& read);

}  // namespace sluice::bench
