#pragma once

#include "pnfs/metadata/file.h"

namespace sluice::pnfs::metadata {

/// Makes one share of a file equal to another, while the file is in use. One thread at a time; it blocks.
///
/// Write layouts are recalled for as long as it takes, and writes through the metadata server go to both shares.
/// Readers keep their layouts. Only the ranges that differ are moved, and holes stay holes.
class ShareCopy {
public:
    /// Runs, without letting go of the file, once the target is equal and on the disk.
    using Finish = std::function<void(FileState&, Share& source, Share& target)>;

    ShareCopy(File& file, StoreId source, StoreId target, Routine& routine)
        : file_(file), source_(source), target_(target), routine_(routine) {}
    ~ShareCopy();

    /// Adds the bytes that it moves to `progress`.
    nfs4::NfsResult<> run(std::atomic<std::uint64_t>& progress, const Finish& finish);

private:
    nfs4::NfsResult<> await_writers();
    nfs4::NfsResult<> begin(FileState& state);
    /// Returns where to go on.
    nfs4::NfsResult<std::uint64_t> copy_chunk(FileState& state, std::uint64_t offset);
    nfs4::NfsResult<> write_target(FileState& state, std::uint64_t offset, Bytes data, bool sync);
    [[nodiscard]] nfs4::NfsResult<> check_still_wanted(FileState& state) const;

    File& file_;
    const StoreId source_;
    const StoreId target_;
    Routine& routine_;
    std::uint64_t end_ = 0;
    std::uint64_t moved_bytes_ = 0;
    std::uint64_t unsynced_bytes_ = 0;
    std::optional<nfs4::Verifier> target_verifier_;
    control::ObjectState target_state_;
};

}  // namespace sluice::pnfs::metadata
