#include "nfs4/fs/disk_node.h"
#include "nfs4/fs/posix_acl.h"

namespace sluice::nfs4::fs {

/// The steps of one create(), during which nobody else changes the directory or gets the new file's handle.
class DiskNode::Creation {
public:
    Creation(DiskNode& directory, Descriptor& fd, const Caller& caller, const Name& name, const NewFile& file)
        : directory_(directory), fd_(fd), caller_(caller), name_(name), file_(file), lock_(directory.inode_->editing) {
        directory_.inode_->creating = true;
    }
    Creation(const Creation&) = delete;
    Creation& operator=(const Creation&) = delete;
    ~Creation() { directory_.inode_->creating = false; }

    Result<Created> run() {
        if (const Result<> allowed = directory_.guard_entry(caller_, fd_); !allowed) {
            return fail(status_of(fd_.get(), name_.c_str()) ? std::errc::file_exists : allowed.error());
        }
        TRY(choose_mode());
        TRY_LET(change, directory_.inode_->measure(fd_.get(), [&] { return make_entry(); }));
        TRY(finish().or_else([&](std::errc) { undo(); }));
        return Created{node_, change, open_file_};
    }

    /// Whether the file was changed after its name was made.
    [[nodiscard]] bool amended() const { return amended_; }

private:
    Result<> choose_mode() {
        const Changes& wanted = file_.attributes;
        const mode_t private_mode = S_ISDIR(file_.type) ? S_IRWXU : S_IRUSR | S_IWUSR;
        mode_ = directory_.guard_mode(caller_, file_.type, wanted.mode.value_or(private_mode) & ALLPERMS);
        // Until its ACL is in place, nobody else may open it.
        if (wanted.acl) mode_ &= ~(S_IRWXG | S_IRWXO);
        TRY_LET(inherits, has_acl(fd_, AclKind::inherited));
        inherits_acl_ = inherits;
        if (!inherits) mode_ &= ~(wanted.umask & ACCESSPERMS);
        return {};
    }

    Result<> make_entry() {
        const std::string target(file_.link_target);
        if (S_ISLNK(file_.type) && (target.empty() || target.find('\0') != std::string::npos)) {
            return fail(std::errc::invalid_argument);
        }
        TRY_LET(returned, directory_.identity().as(caller_, [&] {
            switch (file_.type) {
                case S_IFREG: return ::openat(fd_.get(), name_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode_);
                case S_IFDIR: return ::mkdirat(fd_.get(), name_.c_str(), mode_);
                case S_IFLNK: return ::symlinkat(target.c_str(), fd_.get(), name_.c_str());
                default: return ::mknodat(fd_.get(), name_.c_str(), file_.type | mode_, file_.device);
            }
        }));
        if (S_ISREG(file_.type)) created_.reset(static_cast<int>(returned));
        return {};
    }

    Result<> finish() {
        TRY(S_ISREG(file_.type) ? adopt_file() : find_new_entry());
        TRY(directory_.index_child(node_->key().inode, name_));
        TRY_LET(fd, node_->descriptor(Blocking::allowed));
        TRY_LET(status, status_of(fd->get()));
        if (directory_.is_guest(caller_.credentials.uid)) TRY(give_to_guest());
        TRY(undo_process_umask(fd->get(), status));

        node_->inode_->show_guest(status);
        const Changes rest = remaining_changes(status);
        if (!rest.empty()) TRY(node_->apply(caller_, *fd, rest));
        if (file_.prepare) TRY(file_.prepare(node_));
        amended_ = amended_ || node_->inode_->changes().quiet_at() != 0;
        // Tells the counter that no local process stamped the file.
        const Inode::Edit birth(*node_->inode_);
        return {};
    }

    Result<> adopt_file() {
        TRY_LET(status, status_of(created_.get()));
        TRY_LET(node, directory_.export_.node_of(created_.get(), status, Blocking::allowed));
        node_ = node;
        TRY_LET(file, node_->inode_->make_shared_file().adopt(std::move(created_), status.mount));
        open_file_ = file;
        node_->inode_->set_record({}, false);
        return {};
    }

    Result<> find_new_entry() {
        TRY_LET(node, directory_.open_child(fd_.get(), name_));
        if (node->type() != file_.type) return fail(std::errc::file_exists);
        node_ = node;
        return {};
    }

    Result<> give_to_guest() {
        TRY_LET(parent, directory_.shown_status(fd_.get()));
        const Credentials& guest = caller_.credentials;
        return node_->set_guest(Owner{guest.uid, (parent.mode & S_ISGID) != 0 ? parent.gid : guest.gid});
    }

    /// The umask belongs to the whole process. The caller cannot be the one to chmod,
    /// because outside the directory's group that would clear an inherited set-gid bit.
    Result<> undo_process_umask(int fd, const Status& status) {
        const mode_t missing = mode_ & ACCESSPERMS & ~status.mode;
        // A local process may have put another file under the name.
        const uid_t maker = directory_.identity().privileged() ? caller_.credentials.uid : directory_.identity().uid();
        if (missing == 0 || inherits_acl_ || status.uid != maker) return {};
        amended_ = true;
        return succeeded(::chmod(ProcPath(fd).c_str(), (status.mode | missing) & ALLPERMS));
    }

    [[nodiscard]] Changes remaining_changes(const Status& status) const {
        Changes rest = file_.attributes;
        if (rest.uid == status.uid) rest.uid.reset();
        if (rest.gid == status.gid) rest.gid.reset();
        rest.mode.reset();
        // A change of owner clears the set-id bits.
        const mode_t set_id = mode_ & (S_ISUID | S_ISGID);
        if ((rest.uid || rest.gid) && set_id != 0 && !S_ISDIR(file_.type)) {
            rest.mode = inherits_acl_ ? status.mode | set_id : mode_;
        }
        return rest;
    }

    void undo() {
        const Inode::Edit edit(*directory_.inode_);
        (void)directory_.identity().as(
            caller_, [&] { return ::unlinkat(fd_.get(), name_.c_str(), S_ISDIR(file_.type) ? AT_REMOVEDIR : 0); });
        if (node_) node_->after_unlink();
    }

    DiskNode& directory_;
    Descriptor& fd_;
    const Caller& caller_;
    const Name& name_;
    const NewFile& file_;
    const std::lock_guard<std::recursive_mutex> lock_;

    mode_t mode_ = 0;
    bool inherits_acl_ = false;
    bool amended_ = false;
    UniqueFd created_;
    Ref node_;
    OpenFileRef open_file_;
};

Result<Node::Created> DiskNode::create(const Caller& caller, std::string_view name, const NewFile& file) {
    TRY_LET(component, Name::parse(name));
    TRY_LET(fd, enter_to_change(caller));
    std::optional<Creation> creation(std::in_place, *this, *fd, caller, component, file);
    TRY_LET(created, creation->run());
    const bool amended = creation->amended();
    creation.reset();

    // With an ordered log the directory's sync, which calls can share, covers the file as it was made.
    const FileSystem& file_system = export_.file_system();
    const bool syncs_file = amended || !file_system.has_ordered_log();
    if (syncs_file) {
        auto& node = static_cast<DiskNode&>(*created.node);
        TRY_LET(own, node.descriptor(Blocking::allowed));
        TRY(node.sync(*own));
    }
    if (!syncs_file || !file_system.syncs_name_with_new_file()) TRY(sync(*fd));
    return std::move(created);
}

}  // namespace sluice::nfs4::fs
