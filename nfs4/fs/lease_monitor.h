#pragma once

#include <tsl/robin_map.h>

#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "nfs4/fs/kernel.h"

namespace sluice::nfs4::fs {

/// A thread that hears of local processes touching leased files: of opens by the kernel's lease signal, which is sent
/// to this thread alone, and of renames, unlinks and attribute changes by inotify. Any thread may call it.
class LeaseMonitor {
public:
    class Listener {
    public:
        virtual ~Listener() = default;
        /// Without `certain`, the kernel's lease may be breaking: ask it.
        virtual void on_local_access(bool certain) = 0;
    };

    LeaseMonitor();
    ~LeaseMonitor() { stop(); }
    /// Nothing is delivered after this returns.
    void stop();

    /// Returns the watch.
    Result<int> watch(int fd, const std::weak_ptr<Listener>& listener);
    void forget(int fd, int watch);
    /// Switches a watch off or on, around a change by this server.
    Result<> mute(int fd, bool muted);
    /// F_SETLEASE, with breaks signalled to this thread.
    Result<> set_lease(int fd, int type) const;

    /// Runs `job` on this thread.
    void post(std::function<void()> job);

private:
    using Listeners = tsl::robin_map<int, std::weak_ptr<Listener>>;

    void run();
    void read_signals();
    void read_events();
    void run_jobs();
    /// Tells the listener with `key`, or without a key all of them.
    void tell(const Listeners& listeners, std::optional<int> key, bool certain);

    UniqueFd signals_;
    UniqueFd events_;
    UniqueFd wake_;
    pid_t thread_id_ = 0;

    std::mutex mutex_;
    Listeners by_descriptor_;
    Listeners by_watch_;
    std::vector<std::function<void()>> jobs_;
    bool stopping_ = false;
    std::thread thread_;
};

}  // namespace sluice::nfs4::fs
