#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "base/database.h"
#include "nfs4/state/identity.h"

namespace sluice::nfs4::state {

/// What the server must know after a restart: who it is, and which clients may reclaim (RFC 8881 8.4.3). Changes are
/// on the disk when they return.
class StableStore {
public:
    /// Creates `state_dir` if need be and counts a new boot. Throws with the cause.
    explicit StableStore(const std::string& state_dir);

    [[nodiscard]] const Identity& identity() const { return identity_; }
    /// The owners that had state when this boot began.
    [[nodiscard]] const std::vector<std::string>& reclaimers() const { return reclaimers_; }
    /// The lease that the reclaimers were told of.
    [[nodiscard]] std::chrono::seconds previous_lease() const { return previous_lease_; }

    Result<> set_lease(std::chrono::seconds lease);
    Result<> remember(std::string_view owner);
    Result<> forget(const std::vector<std::string>& owners);

private:
    Database database_;
    Identity identity_;
    std::vector<std::string> reclaimers_;
    std::chrono::seconds previous_lease_{};
};

}  // namespace sluice::nfs4::state
