#include "nfs4/fs/disk_node.h"

namespace sluice::nfs4::fs {

using Use = SharedFile::Use;

Result<OpenFileRef> DiskNode::open(bool writable, Blocking blocking) {
    return open_for(Use::open, writable, blocking);
}

Result<OpenFileRef> DiskNode::borrow(bool writable, Blocking blocking) {
    return open_for(Use::request, writable, blocking);
}

Result<OpenFileRef> DiskNode::open_for(Use use, bool writable, Blocking blocking) {
    // Opening a device or a FIFO has effects of its own.
    if (!S_ISREG(type())) return fail(S_ISDIR(type()) ? std::errc::is_a_directory : std::errc::invalid_argument);
    if (inode_->is_gone()) return fail(stale);
    SharedFile& shared = inode_->make_shared_file();
    // The description may have been opened through a mount that is writable where this one is not.
    if (writable && export_.is_mounted_read_only()) return fail(std::errc::read_only_file_system);
    OpenFileRef file = shared.at_hand(writable, use);
    if (file) return file;
    if (blocking == Blocking::forbidden) return fail(would_block);

    TRY_LET(fd, descriptor(blocking));
    TRY_LET(status, status_of(fd->get()));
    TRY(check_linked(status, blocking));
    TRY(despite_mode(fd->get(), [&] {
        return shared.open(*fd, writable, use).map([&](OpenFileRef opened) { file = std::move(opened); });
    }));
    return file;
}

Result<> DiskNode::commit() {
    TRY_LET(file, borrow(false, Blocking::allowed));
    return inode_->durability().commit(file->descriptor());
}

Result<> DiskNode::note_remote_write(const RemoteWrite& write) {
    TRY_LET(file, open(true, Blocking::allowed));
    const int fd = file->descriptor();
    const auto stamp = [&]() -> Result<> {
        TRY_LET(status, status_of(fd));
        // Without group execute, set-gid grants nothing.
        const mode_t set_id = status.mode & (S_ISUID | ((status.mode & S_IXGRP) != 0 ? S_ISGID : 0));
        if (write.size && *write.size != status.size) TRY(succeeded(::ftruncate(fd, static_cast<off_t>(*write.size))));
        if (set_id != 0 && write.clears_set_id) TRY(succeeded(::fchmod(fd, status.mode & ~set_id)));
        const std::array times{timespec{.tv_nsec = UTIME_OMIT}, write.modified};
        // Someone who does not own the file may set only both times.
        return succeeded(
            ::futimens(fd, status.uid == identity().uid() || identity().privileged() ? times.data() : nullptr));
    };
    TRY(inode_->measure(fd, stamp));
    return {};
}

Result<std::optional<Node::LockRange>> DiskNode::set_lock(LockRange range) {
    if (range.mode == LockMode::none) return inode_->make_shared_file().set_lock(range);
    const Result<OpenFileRef> file = open(range.mode == LockMode::write, Blocking::allowed);
    TRY(file);
    return inode_->shared_file()->set_lock(range);
}

Result<std::optional<Node::LockRange>> DiskNode::test_lock(LockRange range) {
    TRY_LET(file, borrow(false, Blocking::allowed));
    return KernelLocks::test(file->descriptor(), range);
}

std::unique_ptr<Lease> DiskNode::lease(bool exclusive, std::function<void()> on_break) {
    if (!export_.file_system().is_on_this_host()) return nullptr;
    const Result<OpenFileRef> file = open(false, Blocking::allowed);
    return file ? inode_->shared_file()->lease(exclusive, std::move(on_break)) : nullptr;
}

}  // namespace sluice::nfs4::fs
