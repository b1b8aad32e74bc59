#pragma once

#include <string>

#include "base/unique_fd.h"
#include "pnfs/control/protocol.h"

namespace sluice::pnfs::store {

/// The directory that holds a data server's objects. Any thread may call it, and every call blocks.
class Directory {
public:
    /// Takes an empty directory into use, unless `state_dir` remembers a store. Throws with the cause if the directory
    /// is not that store, has a newer format or is in use.
    Directory(const std::string& path, const std::string& state_dir);

    [[nodiscard]] StoreId id() const { return id_; }
    /// Fails if the store has been erased meanwhile.
    [[nodiscard]] Result<control::Space> space() const;
    [[nodiscard]] Result<std::uint64_t> count() const;

    /// No descriptor if the object does not exist.
    [[nodiscard]] Result<UniqueFd> open(const ObjectId& object) const;
    [[nodiscard]] Result<UniqueFd> create(const ObjectId& object) const;
    [[nodiscard]] Result<> remove(const ObjectId& object) const;
    /// Puts the creation or removal of an object on the disk.
    [[nodiscard]] Result<> sync_name(const ObjectId& object) const;
    /// Whether syncing a file that has just been created covers its name too. Never blocks.
    [[nodiscard]] bool syncs_name_with_new_file() const { return syncs_name_with_new_file_; }

private:
    void format();
    [[nodiscard]] Result<UniqueFd> open_at(const std::string& path, int flags) const;

    const std::string path_;
    UniqueFd root_;
    StoreId id_{};
    std::uint64_t volume_ = 0;
    bool syncs_name_with_new_file_ = false;
};

}  // namespace sluice::pnfs::store
