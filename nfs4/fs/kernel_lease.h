#pragma once

#include <fcntl.h>

#include <atomic>

#include "nfs4/fs/lease_monitor.h"

namespace sluice::nfs4::fs {

/// The one lease that the kernel keeps for a description, shared among its holders. One thread at a time may call it.
class KernelLease {
public:
    struct Holder {
        std::function<void()> on_break;
        /// Any thread may set this.
        std::atomic<bool> gone{false};
    };

    explicit KernelLease(LeaseMonitor& monitor) : monitor_(monitor) {}

    [[nodiscard]] bool exists() const { return type_ != F_UNLCK; }
    [[nodiscard]] bool is_exclusive() const { return type_ == F_WRLCK; }
    /// Whether a holder remains.
    [[nodiscard]] bool is_wanted();

    /// Fails while the lease is breaking.
    Result<> join(int fd, bool exclusive, std::shared_ptr<Holder> holder,
                  const std::weak_ptr<LeaseMonitor::Listener>& listener);
    /// Tells the holders, if the access is `certain` or the kernel confirms it.
    void on_local_access(bool certain);
    /// Lets waiting processes go on, and tells the holders that remain.
    void end();
    /// Like end(), but leaves it to the closing of the description to let them go on.
    void abandon();

    /// Bracket a change of name or attributes by this server. They nest.
    void mute();
    void unmute();

private:
    void tell_holders();

    LeaseMonitor& monitor_;
    std::vector<std::shared_ptr<Holder>> holders_;
    int fd_ = -1;
    int watch_ = -1;
    int type_ = F_UNLCK;
    unsigned mutes_ = 0;
    bool breaking_ = false;
};

}  // namespace sluice::nfs4::fs
