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
    FileSystem(int directory, std::uint64_t device, std::atomic<std::uint64_t>& write_verifier);

    /// Whether the directory is on this file system, and not on one that has taken over its device number.
    [[nodiscard]] bool holds(int directory, std::uint64_t device) const;
    /// These start and stop keeping it mounted. One thread at a time may call them.
    void attach(int directory);
    void release();

    /// An open inode's attributes are in memory, and the kernel judges access by its mode and POSIX ACL.
    [[nodiscard]] bool is_local() const { return kind_ != Kind::overlay && kind_ != Kind::other; }
    /// No other machine changes its files or stamps their times.
    [[nodiscard]] bool is_on_this_host() const { return kind_ != Kind::other; }
    [[nodiscard]] bool is_in_memory() const { return kind_ == Kind::memory; }
    /// ext4 does so even without a journal.
    [[nodiscard]] bool syncs_name_with_new_file() const { return kind_ == Kind::ext4 || kind_ == Kind::xfs; }
    /// One log holds all metadata, so syncing a change covers those before it.
    [[nodiscard]] bool has_ordered_log() const { return has_ordered_log_; }
    [[nodiscard]] const Export::Traits& traits() const { return traits_; }

    /// Whether RWF_NOWAIT is worth a try. The first refusal switches it off.
    std::atomic<bool> reads_without_waiting;
    std::atomic<bool> writes_without_waiting;

    /// Syncs every file's attributes, for the sake of one that cannot be opened.
    Result<> sync_metadata();
    /// Changes the write verifier.
    void report_loss(std::errc cause);

    /// Call when unsynced data loses its descriptor. The kernel may then forget a write-back error with the inode, and
    /// keeps it only for the file system as a whole...
    void lose_sight_of_writes() { unwatched_.add(); }
    /// ...where this looks for it.
    void check_unwatched_writes();

private:
    enum class Kind { ext4, xfs, btrfs, memory, overlay, other };

    static Kind kind_of(long magic);
    Result<> sync();

    UniqueFd directory_;
    bool attached_ = true;
    const std::uint64_t device_;
    std::atomic<std::uint64_t>& write_verifier_;
    Kind kind_;
    bool has_ordered_log_;
    Export::Traits traits_;
    GroupCommit syncs_;
    Backlog unwatched_;
};

}  // namespace sluice::nfs4::fs
