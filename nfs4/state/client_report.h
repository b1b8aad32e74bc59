#pragma once

#include <string>

#include "base/address.h"
#include "base/clock.h"
#include "nfs4/proto/types.h"

namespace sluice::nfs4::state {

/// A confirmed client at one moment, for the administrator.
struct ClientReport {
    ClientId id{};
    /// The client's own name for itself: any bytes.
    std::string owner;
    Address address;
    std::uint32_t minor_version = 0;
    Duration since_renewal{};
    /// Its lease has run out, and it keeps its state only until someone wants it.
    bool expired = false;
    bool has_callback_path = false;
    std::size_t sessions = 0;
    std::size_t opens = 0;
    std::size_t locks = 0;
    std::size_t delegations = 0;
    std::size_t layouts = 0;
    std::size_t callbacks_queued = 0;
};

}  // namespace sluice::nfs4::state
