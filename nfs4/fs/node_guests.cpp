#include "nfs4/fs/disk_node.h"
#include "nfs4/fs/posix_acl.h"

namespace sluice::nfs4::fs {
namespace {

constexpr auto not_permitted = std::errc::operation_not_permitted;

bool owns(const Caller& caller, const Stat& file) {
    return caller.credentials.uid == 0 || caller.credentials.uid == file.uid;
}

bool is_explicit(const std::optional<timespec>& time) {
    return time && time->tv_nsec != UTIME_NOW;
}

/// The rules of chown(2), chmod(2) and utimensat(2).
bool may_change(const Caller& caller, const Stat& file, const Changes& changes) {
    const Credentials& user = caller.credentials;
    if (user.uid == 0) return true;
    if (user.uid != file.uid) {
        return !changes.mode && !changes.acl && !changes.uid && !changes.gid && !is_explicit(changes.accessed) &&
               !is_explicit(changes.modified);
    }
    const gid_t gid = changes.gid.value_or(file.gid);
    return changes.uid.value_or(file.uid) == file.uid && (gid == file.gid || in_group(user, gid));
}

}  // namespace

bool DiskNode::is_guest(uid_t uid) const {
    return !identity().privileged() && uid != identity().uid() && uid != 0;
}

Result<Status> DiskNode::shown_status(int fd) {
    TRY_LET(status, status_of(fd));
    inode_->show_guest(status);
    return status;
}

Result<> DiskNode::guard_entry(const Caller& caller, Descriptor& fd, DiskNode* leaving) {
    if (identity().privileged()) return {};
    TRY(require(caller, fd, W_OK | X_OK));
    if (leaving == nullptr) return {};
    TRY_LET(directory, shown_status(fd.get()));
    if ((directory.mode & S_ISVTX) == 0 || owns(caller, directory)) return {};
    TRY_LET(file, leaving->stat(Blocking::allowed));
    if (!owns(caller, file)) return fail(not_permitted);
    return {};
}

Result<> DiskNode::guard_move(const Caller& caller) {
    if (identity().privileged() || !S_ISDIR(type())) return {};
    // Its ".." entry changes.
    TRY_LET(fd, descriptor(Blocking::allowed));
    return require(caller, *fd, W_OK);
}

Result<> DiskNode::guard_link(const Caller& caller, Descriptor& fd) {
    if (identity().privileged()) return {};
    TRY_LET(file, shown_status(fd.get()));
    // As with fs.protected_hardlinks.
    const bool plain = S_ISREG(file.mode) && (file.mode & (S_ISUID | S_ISGID)) == 0;
    if (!owns(caller, file) && !(plain && require(caller, fd, R_OK | W_OK))) return fail(not_permitted);
    return {};
}

Result<> DiskNode::guard_xattr(const Caller& caller, Descriptor& fd, unsigned right) {
    if (identity().privileged()) return {};
    TRY_LET(file, shown_status(fd.get()));
    const bool sticky = S_ISDIR(file.mode) && (file.mode & S_ISVTX) != 0;
    if (right == W_OK && sticky && !owns(caller, file)) return fail(not_permitted);
    return require(caller, fd, right);
}

Result<> DiskNode::guard_changes(const Caller& caller, int fd, Changes& changes) {
    if (identity().privileged()) return {};
    TRY_LET(file, shown_status(fd));
    if (!may_change(caller, file, changes)) return fail(not_permitted);
    if (changes.mode) changes.mode = guard_mode(caller, type(), *changes.mode);
    if (!inode_->guest() || (!changes.uid && !changes.gid)) return {};

    const Owner owner{changes.uid.value_or(file.uid), changes.gid.value_or(file.gid)};
    // A chown to the same owner still moves the ctime and clears the set-id bits.
    changes.uid = identity().uid();
    changes.gid.reset();
    return set_guest(owner);
}

mode_t DiskNode::guard_mode(const Caller& caller, mode_t type, mode_t mode) const {
    // On this host the bits would lend the daemon's user, not the guest.
    return is_guest(caller.credentials.uid) && !S_ISDIR(type) ? mode & ~(S_ISUID | S_ISGID) : mode;
}

Result<> DiskNode::set_guest(std::optional<Owner> owner) {
    TRY(services().guests->set(key(), owner));
    inode_->set_guest(owner);
    return {};
}

}  // namespace sluice::nfs4::fs
