#include <cstdio>

#include "nfs4/fs/disk_node.h"

namespace sluice::nfs4::fs {

Result<Change> DiskNode::link(const Caller& caller, std::string_view name, Node& file) {
    if (&file.exported() != &export_) return fail(std::errc::cross_device_link);
    auto& source = static_cast<DiskNode&>(file);
    if (S_ISDIR(source.type())) return fail(std::errc::is_a_directory);
    TRY_LET(component, Name::parse(name));
    TRY_LET(fd, enter_to_change(caller));
    TRY_LET(source_fd, source.descriptor(Blocking::allowed));
    TRY(source.guard_link(caller, *source_fd));
    TRY(guard_entry(caller, *fd));
    const auto add_name = [&]() -> Result<> {
        const Inode::Edit edit(*source.inode_);
        TRY(identity().as(caller, [&] {
            return ::linkat(AT_FDCWD, ProcPath(source_fd->get()).c_str(), fd->get(), component.c_str(),
                            AT_SYMLINK_FOLLOW);
        }));
        return index_child(source.key().inode, component);
    };
    TRY_LET(change, inode_->measure(fd->get(), add_name));
    if (!export_.file_system().has_ordered_log()) TRY(source.sync(*source_fd));
    TRY(sync(*fd));
    return change;
}

Result<Change> DiskNode::remove(const Caller& caller, std::string_view name, Seen seen) {
    TRY_LET(component, Name::parse(name));
    TRY_LET(fd, enter_to_change(caller));
    // Holding the file open puts off the freeing of its blocks until the directory is unlocked.
    Ref removed;
    const auto take_name = [&]() -> Result<> {
        TRY_LET(child, leaving_child(fd->get(), component, seen));
        if (!child) return fail(std::errc::no_such_file_or_directory);
        TRY(guard_entry(caller, *fd, child.get()));
        const Inode::Edit edit(*child->inode_);
        TRY(identity().as(caller, [&] {
            return ::unlinkat(fd->get(), component.c_str(), S_ISDIR(child->type()) ? AT_REMOVEDIR : 0);
        }));
        services().nodes.hint(hash_of(name)) = 0;
        removed = child;
        return {};
    };
    TRY_LET(change, inode_->measure(fd->get(), take_name));
    removed->after_unlink();
    TRY(sync(*fd));
    return change;
}

void DiskNode::after_unlink() {
    const Result<Status> status =
        descriptor(Blocking::allowed).and_then([](const DescriptorRef& fd) { return status_of(fd->get()); });
    if (status ? status->links > 0 : status.error() != stale) return;
    inode_->unlinked = true;
    if (inode_->guest()) (void)services().guests->set(key(), std::nullopt);
    if (FileFinder* finder = export_.finder()) finder->forget(key().inode);

    close_idle(Blocking::allowed);
    for (Export* other : *services().exports.load()) {
        const Ref node = static_cast<DiskExport*>(other)->cached(key().inode);
        if (node && node->inode_ == inode_) node->close_idle(Blocking::allowed);
    }
    if (SharedFile* shared = inode_->shared_file()) shared->close_idle(Blocking::allowed);
}

/// One end of a rename.
struct DiskNode::Place {
    DiskNode& directory;
    Descriptor& fd;
    const Name& name;
    /// Null if the name is free.
    Ref file;
};

Result<std::pair<Change, Change>> DiskNode::rename(const Caller& caller, std::string_view name, Node& target,
                                                   std::string_view new_name, Seen moved, Seen replaced) {
    if (&target.exported() != &export_) return fail(std::errc::cross_device_link);
    auto& destination = static_cast<DiskNode&>(target);
    TRY_LET(old_component, Name::parse(name));
    TRY_LET(new_component, Name::parse(new_name));
    TRY_LET(from, enter_to_change(caller));
    TRY_LET(to, destination.enter_to_change(caller));

    std::optional<std::scoped_lock<std::recursive_mutex, std::recursive_mutex>> lock;
    lock.emplace(inode_->editing, destination.inode_->editing);
    TRY_LET(file, leaving_child(from->get(), old_component, moved));
    if (!file) return fail(std::errc::no_such_file_or_directory);
    TRY_LET(present, destination.leaving_child(to->get(), new_component, replaced));
    TRY_LET(changes,
            move_entry(caller, {*this, *from, old_component, file}, {destination, *to, new_component, present}));
    lock.reset();

    if (present) present->after_unlink();
    TRY(destination.sync(*to));
    // One log entry holds both ends.
    if (destination.inode_ != inode_ && !export_.file_system().has_ordered_log()) TRY(sync(*from));
    return changes;
}

Result<std::pair<Change, Change>> DiskNode::move_entry(const Caller& caller, const Place& from, const Place& to) {
    DiskNode& target = to.directory;
    if (to.file && to.file->inode_ == from.file->inode_) {
        // Two names of one file: POSIX has both stay.
        TRY_LET(here, stat(Blocking::allowed));
        TRY_LET(there, target.stat(Blocking::allowed));
        return std::pair(Change{here.change, here.change, true}, Change{there.change, there.change, true});
    }

    const bool within = target.inode_ == inode_;
    TRY(guard_entry(caller, from.fd, from.file.get()));
    TRY(target.guard_entry(caller, to.fd, to.file.get()));
    if (!within) TRY(from.file->guard_move(caller));

    const auto move = [&]() -> Result<> {
        const Inode::Edit moving(*from.file->inode_);
        std::optional<Inode::Edit> replacing;
        if (to.file) replacing.emplace(*to.file->inode_);
        TRY(identity().as(caller,
                          [&] { return ::renameat(from.fd.get(), from.name.c_str(), to.fd.get(), to.name.c_str()); }));
        services().nodes.hint(hash_of(from.name.view())) = 0;
        return target.index_child(from.file->key().inode, to.name);
    };
    Change target_change;
    const auto move_across = [&] {
        return target.inode_->measure(to.fd.get(), move).map([&](const Change& change) { target_change = change; });
    };
    TRY_LET(change, within ? inode_->measure(from.fd.get(), move) : inode_->measure(from.fd.get(), move_across));
    return std::pair(change, within ? change : target_change);
}

}  // namespace sluice::nfs4::fs
