#include "nfs4/fs/inode.h"

#include "nfs4/fs/services.h"
#include "nfs4/fs/shared_file.h"

namespace sluice::nfs4::fs {
namespace {

constexpr Owner no_guest{static_cast<uid_t>(-1), static_cast<gid_t>(-1)};

}  // namespace

Inode::Edit::Edit(Inode& inode) : inode_(inode), muted_(inode.shared_file()) {
    if (muted_ != nullptr) muted_->mute_lease(true);
    inode_.changes_.begin();
}

Inode::Edit::~Edit() {
    inode_.changes_.end(changed_);
    if (muted_ != nullptr) muted_->mute_lease(false);
}

Inode::Inode(Services& services, FileSystem& file_system, const FileKey& key, mode_t type)
    : services_(services),
      file_system_(file_system),
      key_(key),
      type_(type),
      changes_(file_system.is_on_this_host()),
      durability_(file_system),
      guest_(no_guest) {}

Inode::~Inode() {
    services_.inodes.erase_if_dead(key_.device, key_.inode);
}

SharedFile& Inode::make_shared_file() {
    if (shared_file_ == nullptr) {
        const std::lock_guard lock(mutex_);
        if (!shared_file_owner_) shared_file_owner_ = std::make_unique<SharedFile>(*this);
        shared_file_ = shared_file_owner_.get();
    }
    return *shared_file_;
}

bool Inode::is_gone() const {
    return unlinked && (shared_file() == nullptr || !shared_file()->is_held());
}

Result<Change> Inode::measure(int fd, const std::function<Result<>()>& edit) {
    const std::lock_guard lock(editing);
    const std::optional<std::uint64_t> count = changes_.quiet_at();
    TRY_LET(before, changes_.observe(fd));
    {
        Edit scope(*this);
        TRY(edit().or_else([&](std::errc) { scope.changed_nothing(); }));
    }
    // The edit has been made, so it must not be reported as failed.
    const Result<Status> after = changes_.observe(fd);
    if (!after) return Change{before.change, before.change + 1, false};
    return Change{before.change, after->change, count && changes_.quiet_at() == *count + 1};
}

std::optional<Owner> Inode::guest() const {
    const Owner owner = guest_;
    return owner.uid == no_guest.uid ? std::nullopt : std::optional(owner);
}

void Inode::set_guest(std::optional<Owner> owner) {
    guest_ = owner.value_or(no_guest);
}

void Inode::show_guest(Stat& stat) const {
    if (const std::optional<Owner> owner = guest(); owner && stat.uid == services_.identity.uid()) {
        stat.uid = owner->uid;
        stat.gid = owner->gid;
    }
}

Inode::Record Inode::record() {
    const std::lock_guard lock(mutex_);
    return record_;
}

Inode::Record Inode::set_record(Bytes record, bool replace) {
    static const std::vector<std::byte> nothing;
    // Most files have none, and share one that is not counted.
    Record fresh = record.empty() ? Record(Record(), &nothing)
                                  : std::make_shared<const std::vector<std::byte>>(record.begin(), record.end());
    const std::lock_guard lock(mutex_);
    if (replace || !record_) record_ = std::move(fresh);
    return record_;
}

}  // namespace sluice::nfs4::fs
