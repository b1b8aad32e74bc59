#pragma once

#include <atomic>

#include "base/database.h"
#include "nfs4/fs/types.h"

namespace sluice::nfs4::fs {

struct alignas(std::uint64_t) Owner {
    uid_t uid;
    gid_t gid;
};

/// An unprivileged daemon's user owns every file that it creates. This remembers those that it made for other users,
/// its guests, so that clients see and treat them as the guests' own. Any thread that may block may call it.
class GuestOwners {
public:
    /// Throws with the cause if the file is damaged or newer.
    explicit GuestOwners(const std::string& path);

    /// Never blocks.
    [[nodiscard]] bool empty() const { return empty_; }
    Result<std::optional<Owner>> find(const FileKey& file);
    Result<> set(const FileKey& file, std::optional<Owner> owner);

private:
    Database database_;
    std::atomic<bool> empty_{true};
};

}  // namespace sluice::nfs4::fs
