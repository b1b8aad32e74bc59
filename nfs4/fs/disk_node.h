#pragma once

#include "nfs4/fs/disk_export.h"
#include "nfs4/fs/inode.h"
#include "nfs4/fs/shared_file.h"

namespace sluice::nfs4::fs {

/// A file as one export shows it. It keeps an O_PATH descriptor while it is busy, and finds the file again afterwards.
/// Each node_*.cpp implements one group of its calls.
class DiskNode final : public Node, public DescriptorCache::Keeper, public std::enable_shared_from_this<DiskNode> {
public:
    /// Only an export's root comes with a descriptor, and keeps it for good.
    DiskNode(DiskExport& exported, std::shared_ptr<Inode> inode, const HandleCodec::Handle& handle,
             DescriptorRef root = nullptr);

    /// The Node of a genuine handle that is not in the cache. Blocks.
    static Result<std::shared_ptr<DiskNode>> load(DiskExport& exported, Bytes handle);
    /// Fails with ESTALE if the file is known to be gone, or is a directory that has left the export.
    Result<> confirm(Blocking blocking, Asked asked);

    [[nodiscard]] Export& exported() const override { return export_; }
    [[nodiscard]] Bytes handle() const override { return view_of(handle_); }
    [[nodiscard]] FileKey key() const override { return inode_->key(); }
    [[nodiscard]] mode_t type() const override { return inode_->type(); }

    Result<Stat> stat(Blocking blocking, Asked asked = {}) override;
    Result<unsigned> permits(const Caller& caller, unsigned wanted) override;
    Result<> change(const Caller& caller, const Changes& changes) override;
    Result<Acl> acl() override;
    Result<std::string> link_target() override;

    Result<NodeRef> lookup(const Caller& caller, std::string_view name) override;
    Result<NodeRef> parent(const Caller& caller) override;
    Result<bool> list(const Caller& caller, std::uint64_t cookie, const std::function<bool(Entry&)>& visit) override;
    Result<Created> create(const Caller& caller, std::string_view name, const NewFile& file) override;
    Result<Change> link(const Caller& caller, std::string_view name, Node& file) override;
    Result<Change> remove(const Caller& caller, std::string_view name, Seen seen) override;
    Result<std::pair<Change, Change>> rename(const Caller& caller, std::string_view name, Node& target,
                                             std::string_view new_name, Seen moved, Seen replaced) override;

    Result<OpenFileRef> open(bool writable, Blocking blocking) override;
    Result<OpenFileRef> borrow(bool writable, Blocking blocking) override;
    Result<> commit() override;
    Result<> note_remote_write(const RemoteWrite& write) override;
    Result<std::optional<LockRange>> set_lock(LockRange range) override;
    Result<std::optional<LockRange>> test_lock(LockRange range) override;
    std::unique_ptr<Lease> lease(bool exclusive, std::function<void()> on_break) override;

    Result<std::vector<std::byte>> get_xattr(const Caller& caller, std::string_view name) override;
    Result<std::vector<std::string>> list_xattrs(const Caller& caller) override;
    Result<Change> set_xattr(const Caller& caller, std::string_view name, Bytes value, int flags) override;
    Result<Change> remove_xattr(const Caller& caller, std::string_view name) override;
    Result<Inode::Record> record(Blocking blocking) override;
    Result<> set_record(Bytes record, Sync sync) override;

private:
    using Ref = std::shared_ptr<DiskNode>;
    class ListedEntry;
    class Creation;
    struct Place;

    [[nodiscard]] Services& services() const { return inode_->services(); }
    [[nodiscard]] const Identity& identity() const { return services().identity; }
    [[nodiscard]] bool is_root() const { return is_root_; }

    // disk_node.cpp
    /// Its own, or the open file's.
    Result<DescriptorRef> descriptor(Blocking blocking);
    /// `name_hash` says which name the descriptor was opened by, if by any.
    DescriptorRef keep(UniqueFd fd, std::uint64_t name_hash, Blocking blocking,
                       Descriptor::Kind kind = Descriptor::Kind::path);
    /// Swaps a directory's O_PATH descriptor for an open one, if the daemon may read it.
    DescriptorRef open_directory(DescriptorRef path);
    void close_idle(Blocking blocking) override;
    /// Notices when the last name has gone.
    Result<> check_linked(const Status& status, Blocking blocking);
    Result<> check_inside(int fd, Blocking blocking);
    /// The descriptor of a directory of the export, on which the caller has `rights`. Blocks.
    Result<DescriptorRef> enter(const Caller& caller, unsigned rights);
    /// The same, opened for the sync that follows a change.
    Result<DescriptorRef> enter_to_change(const Caller& caller);
    /// Puts the attributes, or a directory's entries, on the disk.
    Result<> sync(const Descriptor& fd);
    /// Runs `call` again with the owner's bits set, if an unprivileged daemon is refused its own file.
    Result<> despite_mode(int fd, const std::function<Result<>()>& call);

    // node_access.cpp
    Result<unsigned> rights_of(const Caller& caller, Descriptor& fd, unsigned wanted);
    Result<bool> lacks_acl(Descriptor& fd, const Status& status, Moment before, Blocking blocking);
    Result<unsigned> ask_kernel(const Caller& caller, int fd, unsigned wanted);
    Result<> require(const Caller& caller, Descriptor& fd, unsigned rights);

    // node_guests.cpp: the checks that the kernel cannot make for an unprivileged daemon. They pass for any other.
    [[nodiscard]] bool is_guest(uid_t uid) const;
    Result<Status> shown_status(int fd);
    Result<> guard_entry(const Caller& caller, Descriptor& fd, DiskNode* leaving = nullptr);
    Result<> guard_move(const Caller& caller);
    Result<> guard_link(const Caller& caller, Descriptor& fd);
    Result<> guard_xattr(const Caller& caller, Descriptor& fd, unsigned right);
    /// Carries out a change of owner that concerns a guest, and leaves in `changes` what the kernel is to do.
    Result<> guard_changes(const Caller& caller, int fd, Changes& changes);
    [[nodiscard]] mode_t guard_mode(const Caller& caller, mode_t type, mode_t mode) const;
    Result<> set_guest(std::optional<Owner> owner);

    // node_attributes.cpp
    /// Without a sync.
    Result<> apply(const Caller& caller, Descriptor& fd, Changes changes);
    Result<> set_times(const Caller& caller, Descriptor& fd, const Changes& changes);

    // node_lookup.cpp
    [[nodiscard]] std::uint64_t hash_of(std::string_view name) const;
    [[nodiscard]] Ref known_child(int fd, const Name& name);
    /// Checks no permission.
    Result<Ref> find_child(int fd, const Name& name, Blocking blocking);
    /// The same, for a name that is about to go. Null if it is free. Blocks.
    Result<Ref> leaving_child(int fd, const Name& name, Seen seen);
    Result<Ref> open_child(int fd, const Name& name, Blocking blocking = Blocking::allowed);
    Result<> index_child(std::uint64_t inode, const Name& name, Blocking blocking = Blocking::allowed);

    // node_names.cpp
    /// Frees the file if that was its last name.
    void after_unlink();
    /// Both directories are locked.
    Result<std::pair<Change, Change>> move_entry(const Caller& caller, const Place& from, const Place& to);

    // node_data.cpp
    Result<OpenFileRef> open_for(SharedFile::Use use, bool writable, Blocking blocking);

    // node_xattrs.cpp
    Result<Change> edit_xattrs(const Caller& caller, const std::function<int(const char* path)>& call);

    DiskExport& export_;
    const std::shared_ptr<Inode> inode_;
    const HandleCodec::Handle handle_;
    const bool is_root_;
    /// How far below the root a directory was last found, or 0.
    std::atomic<unsigned> depth_{0};
    /// When it was last found there.
    std::atomic<Instant> inside_at_{Instant()};

    std::mutex mutex_;
    DescriptorRef descriptor_;
    std::uint64_t opened_by_ = 0;
};

}  // namespace sluice::nfs4::fs
