#pragma once

#include "nfs4/fs/export_table.h"
#include "nfs4/fs/group_commit.h"
#include "nfs4/fs/kernel.h"

namespace sluice::nfs4::fs {

/// A file system that holds one or more exports: what it can promise, and its write-back errors. Any thread may call
/// it.
class FileSystem {
public:
    /// `directory` is open for reading.
    FileSystem(UniqueFd directory, std::atomic<std::uint64_t>& write_verifier);

    /// An open inode's attributes are in memory, and the kernel judges access by its mode and POSIX ACL.
    [[nodiscard]] bool is_local() const { return kind_ != Kind::overlay && kind_ != Kind::other; }
    /// No other machine can change its files.
    [[nodiscard]] bool can_lease() const { return kind_ != Kind::other; }
    [[nodiscard]] bool is_in_memory() const { return kind_ == Kind::memory; }
    /// One log orders all metadata, so syncing a new file covers its name.
    [[nodiscard]] bool has_ordered_log() const { return kind_ == Kind::ext4 || kind_ == Kind::xfs; }
    [[nodiscard]] const Export::Traits& traits() const { return traits_; }

    /// Whether RWF_NOWAIT is worth a try. The first refusal switches it off.
    std::atomic<bool> reads_without_waiting;
    std::atomic<bool> writes_without_waiting;

    /// Syncs everything, for a file that cannot be opened.
    Result<> sync();
    /// Changes the write verifier.
    void report_loss(std::errc cause);

    /// Call when unsynced data loses its descriptor. The kernel may then forget a write-back error with the inode, and
    /// keeps it only for the file system as a whole...
    void lose_sight_of_writes() { unwatched_.add(); }
    /// ...where this looks for it.
    void check_unwatched_writes();

    /// Stops keeping it mounted.
    void release() { disconnect(directory_.get()); }

private:
    enum class Kind { ext4, xfs, btrfs, memory, overlay, other };

    UniqueFd directory_;
    std::atomic<std::uint64_t>& write_verifier_;
    Kind kind_ = Kind::other;
    Export::Traits traits_;
    GroupCommit syncs_;
    Backlog unwatched_;
};

}  // namespace sluice::nfs4::fs
