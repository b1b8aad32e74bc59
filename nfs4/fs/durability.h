#pragma once

#include "nfs4/fs/file_system.h"

namespace sluice::nfs4::fs {

/// Puts one inode on the disk, and makes sure that a lost write is noticed. Any thread may call it.
class Durability {
public:
    explicit Durability(FileSystem& file_system) : file_system_(file_system) {}
    Durability(const Durability&) = delete;
    Durability& operator=(const Durability&) = delete;
    ~Durability();

    /// Bracket a write. The second syncs, and fails if the data may be lost.
    [[nodiscard]] std::uint64_t before_write();
    Result<> after_write(std::uint64_t ticket, int fd, Sync sync);
    /// The description that took the writes is about to close.
    void before_close();

    /// For changes of names and attributes.
    Result<> sync(int fd, Sync sync = Sync::all);
    /// For all writes so far. After a loss it fails until the file is written again.
    Result<> commit(int fd);

private:
    FileSystem& file_system_;
    GroupCommit syncs_;
    Backlog writes_;
    std::atomic<bool> attributes_wanted_{false};
    std::atomic<bool> lost_{false};
    /// Writes went through a description that has closed, and the file system has not been told.
    std::mutex unwatched_mutex_;
    bool unwatched_ = false;
};

}  // namespace sluice::nfs4::fs
