#include "nfs4/fs/kernel_lease.h"

namespace sluice::nfs4::fs {

bool KernelLease::is_wanted() {
    std::erase_if(holders_, [](const auto& holder) { return holder->gone.load(); });
    return !holders_.empty();
}

Result<> KernelLease::join(int fd, bool exclusive, std::shared_ptr<Holder> holder,
                           const std::weak_ptr<LeaseMonitor::Listener>& listener) {
    if (breaking_ || mutes_ > 0) return fail(would_block);
    const int type = exclusive ? F_WRLCK : F_RDLCK;
    if (!exists()) {
        TRY_LET(watch, monitor_.watch(fd, listener));
        TRY(monitor_.set_lease(fd, type).or_else([&](std::errc) { monitor_.forget(fd, watch); }));
        fd_ = fd;
        watch_ = watch;
        type_ = type;
    } else if (exclusive && !is_exclusive()) {
        TRY(monitor_.set_lease(fd, type));
        type_ = type;
    }
    holders_.push_back(std::move(holder));
    return {};
}

void KernelLease::on_local_access(bool certain) {
    // While a lease is breaking, the kernel reports the type that it has to become.
    if (exists() && (certain || ::fcntl(fd_, F_GETLEASE) != type_)) tell_holders();
}

void KernelLease::end() {
    if (exists()) ::fcntl(fd_, F_SETLEASE, F_UNLCK);
    abandon();
}

void KernelLease::abandon() {
    if (!exists()) return;
    tell_holders();
    monitor_.forget(fd_, watch_);
    holders_.clear();
    type_ = F_UNLCK;
    breaking_ = false;
}

void KernelLease::mute() {
    if (mutes_++ == 0 && exists()) (void)monitor_.mute(fd_, true);
}

void KernelLease::unmute() {
    if (--mutes_ == 0 && exists() && !monitor_.mute(fd_, false)) tell_holders();
}

void KernelLease::tell_holders() {
    if (std::exchange(breaking_, true) || !is_wanted()) return;
    monitor_.post([holders = holders_] {
        for (const auto& holder : holders) {
            if (!holder->gone) holder->on_break();
        }
    });
}

}  // namespace sluice::nfs4::fs
