#include "nfs4/fs/disk_node.h"

namespace sluice::nfs4::fs {

DiskNode::DiskNode(DiskExport& exported, std::shared_ptr<Inode> inode, const HandleCodec::Handle& handle,
                   DescriptorRef root)
    : export_(exported),
      inode_(std::move(inode)),
      handle_(handle),
      is_root_(root != nullptr),
      descriptor_(std::move(root)) {}

Result<DiskNode::Ref> DiskNode::load(DiskExport& exported, Bytes handle) {
    Status status;
    TRY_LET(fd, exported.locate(HandleCodec::file_of(handle), status));
    TRY_LET(node, exported.node_of(fd.get(), status, Blocking::allowed));
    node->keep(std::move(fd), 0, Blocking::allowed);
    return std::move(node);
}

Result<> DiskNode::confirm(Blocking blocking, Asked asked) {
    if (inode_->is_gone()) return fail(stale);
    if (!S_ISDIR(type()) || is_root() || asked.is_answered_by(inside_at_)) return {};
    TRY_LET(fd, descriptor(blocking));
    const Instant began = Asked::now();
    TRY(check_inside(fd->get(), blocking));
    inside_at_.store(began, std::memory_order_relaxed);
    return {};
}

Result<DescriptorRef> DiskNode::descriptor(Blocking blocking) {
    if (blocking == Blocking::forbidden && !export_.file_system().is_local()) return fail(would_block);
    {
        const std::lock_guard lock(mutex_);
        if (descriptor_) {
            note_use();
            return descriptor_;
        }
    }
    if (inode_->is_gone()) return fail(stale);
    SharedFile* shared = inode_->shared_file();
    DescriptorRef open_file = shared != nullptr ? shared->descriptor() : nullptr;
    // One from another mount could be read-only where this export is not, or the reverse.
    if (open_file && (open_file->mount() == export_.mount() || inode_->unlinked)) return open_file;
    if (blocking == Blocking::forbidden) return fail(would_block);

    Status status;
    Result<UniqueFd> fd = export_.locate(HandleCodec::file_of(handle()), status);
    if (fd) return keep(std::move(*fd), 0, blocking);
    if (open_file && fd.error() == stale) return open_file;
    return fail(fd.error());
}

DescriptorRef DiskNode::keep(UniqueFd fd, std::uint64_t name_hash, Blocking blocking, Descriptor::Kind kind) {
    auto fresh = std::make_shared<Descriptor>(std::move(fd), kind, export_.mount(), services().janitor);
    if (is_root()) return fresh;
    DescriptorRef former;
    {
        const std::lock_guard lock(mutex_);
        if (descriptor_) fresh->acl_is_cached = descriptor_->acl_is_cached.load();
        former = std::exchange(descriptor_, fresh);
        opened_by_ = name_hash;
    }
    // The new one holds the inode, so closing the old one frees nothing and cannot wait.
    Descriptor::drop(std::move(former), Blocking::allowed);
    services().descriptors.admit(shared_from_this(), blocking);
    return fresh;
}

DescriptorRef DiskNode::open_directory(DescriptorRef path) {
    Result<UniqueFd> opened = open_again(path->get());
    if (!opened) return path;
    std::unique_lock lock(mutex_);
    const std::uint64_t name_hash = opened_by_;
    lock.unlock();
    path.reset();
    return keep(std::move(*opened), name_hash, Blocking::allowed, Descriptor::Kind::open);
}

void DiskNode::close_idle(Blocking blocking) {
    if (is_root()) return;
    std::unique_lock lock(mutex_);
    DescriptorRef idle = std::move(descriptor_);
    lock.unlock();
    Descriptor::drop(std::move(idle), blocking);
}

Result<> DiskNode::check_linked(const Status& status, Blocking blocking) {
    if (status.links > 0) return {};
    inode_->unlinked = true;
    close_idle(blocking);
    if (!inode_->is_gone()) return {};
    if (SharedFile* shared = inode_->shared_file()) shared->close_idle(blocking);
    return fail(stale);
}

Result<> DiskNode::check_inside(int fd, Blocking blocking) {
    if (is_root() || export_.is_at_depth(fd, depth_)) return {};
    if (blocking == Blocking::forbidden) return fail(would_block);
    TRY_LET(depth, export_.depth_of(fd));
    depth_ = depth;
    return {};
}

Result<DescriptorRef> DiskNode::enter(const Caller& caller, unsigned rights) {
    if (caller.blocking == Blocking::forbidden) return fail(would_block);
    if (!S_ISDIR(type())) return fail(std::errc::not_a_directory);
    TRY_LET(fd, descriptor(Blocking::allowed));
    TRY(check_inside(fd->get(), Blocking::allowed));
    TRY(require(caller, *fd, rights));
    return std::move(fd);
}

Result<DescriptorRef> DiskNode::enter_to_change(const Caller& caller) {
    TRY_LET(fd, enter(caller, X_OK));
    return fd->is_open() ? std::move(fd) : open_directory(std::move(fd));
}

Result<> DiskNode::sync(const Descriptor& fd) {
    if (export_.file_system().is_in_memory()) return {};
    // A reload may disconnect the root's own descriptor, and syncing that would prove nothing.
    if (fd.is_open() && !is_root()) return inode_->durability().sync(fd.get());
    if (S_ISDIR(type())) {
        if (const Result<UniqueFd> directory = open_again(fd.get())) {
            return inode_->durability().sync(directory->get());
        }
    } else if (S_ISREG(type())) {
        if (const Result<OpenFileRef> file = inode_->make_shared_file().open(fd, false, SharedFile::Use::request)) {
            return inode_->durability().sync((*file)->descriptor());
        }
    }
    return export_.file_system().sync_metadata();
}

Result<> DiskNode::despite_mode(int fd, const std::function<Result<>()>& call) {
    const Result<> first = call();
    if (first != fail(std::errc::permission_denied) || identity().privileged()) return first;
    const std::lock_guard lock(inode_->editing);
    TRY_LET(status, status_of(fd));
    const Inode::Edit edit(*inode_);
    const ProcPath path(fd);
    if (::chmod(path.c_str(), status.mode | S_IRUSR | S_IWUSR) < 0) return first;
    const Result<> second = call();
    TRY(succeeded(::chmod(path.c_str(), status.mode)));
    return second;
}

}  // namespace sluice::nfs4::fs
