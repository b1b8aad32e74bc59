#include "nfs4/fs/durability.h"

namespace sluice::nfs4::fs {

Durability::~Durability() {
    if (unwatched_) file_system_.lose_sight_of_writes();
}

std::uint64_t Durability::before_write() {
    if (lost_) lost_ = false;
    return syncs_.failures();
}

Result<> Durability::after_write(std::uint64_t ticket, int fd, Sync sync) {
    if (file_system_.is_in_memory()) return {};
    writes_.add();
    if (sync == Sync::none) return {};
    TRY(this->sync(fd, sync));
    return syncs_.check_since(ticket);
}

void Durability::before_close() {
    const std::lock_guard lock(unwatched_mutex_);
    unwatched_ = unwatched_ || !writes_.empty();
}

Result<> Durability::sync(int fd, Sync sync) {
    if (sync == Sync::none || file_system_.is_in_memory()) return {};
    if (sync == Sync::all) attributes_wanted_ = true;
    return syncs_.run([&] {
        return writes_.cover([&] {
            const int returned = attributes_wanted_.exchange(false) ? ::fsync(fd) : ::fdatasync(fd);
            // A file system that has no way to sync says EINVAL. From a local one it is the disk's word.
            if (returned == 0 || (errno == EINVAL && !file_system_.is_local())) return Result<>();
            const auto cause = static_cast<std::errc>(errno);
            lost_ = true;
            file_system_.report_loss(cause);
            return Result<>(fail(as_sync_failure(cause)));
        });
    });
}

Result<> Durability::commit(int fd) {
    {
        const std::lock_guard lock(unwatched_mutex_);
        if (std::exchange(unwatched_, false)) file_system_.lose_sight_of_writes();
    }
    TRY(sync(fd));
    file_system_.check_unwatched_writes();
    if (lost_) return fail(std::errc::io_error);
    return {};
}

}  // namespace sluice::nfs4::fs
