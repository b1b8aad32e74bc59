#include "nfs4/fs/lease_monitor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>

#include <csignal>
#include <latch>

#include "base/log.h"
#include "nfs4/fs/janitor.h"

namespace sluice::nfs4::fs {
namespace {

/// A change of the link count comes as IN_ATTRIB.
constexpr std::uint32_t watched_events = IN_ATTRIB | IN_MOVE_SELF;
/// A mask cannot be empty, and this cannot happen to an open file.
constexpr std::uint32_t no_events = IN_DELETE_SELF;

/// Real-time signals queue, and say which descriptor they are about. If the queue is full, the kernel sends SIGIO.
int lease_signal() {
    return SIGRTMIN;
}

UniqueFd open_signals() {
    sigset_t signals;
    ::sigemptyset(&signals);
    ::sigaddset(&signals, lease_signal());
    ::sigaddset(&signals, SIGIO);
    return UniqueFd(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
}

}  // namespace

LeaseMonitor::LeaseMonitor() : signals_(open_signals()), wake_(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
    if (!signals_ || !wake_) throw std::system_error(errno, std::generic_category(), "cannot watch for lease breaks");
    events_.reset(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    if (!events_) log::warning("no delegation will be granted: raise fs.inotify.max_user_instances and restart");

    const auto started = std::make_shared<std::latch>(1);
    thread_ = start_deaf_thread([this, started] {
        ::pthread_setname_np(::pthread_self(), "fs-leases");
        thread_id_ = ::gettid();
        started->count_down();
        run();
    });
    started->wait();
}

void LeaseMonitor::stop() {
    if (!thread_.joinable()) return;
    post([this] { stopping_ = true; });
    thread_.join();
}

Result<int> LeaseMonitor::watch(int fd, const std::weak_ptr<Listener>& listener) {
    // Under the lock, so that the first event finds its listener.
    const std::lock_guard lock(mutex_);
    TRY_LET(watch, checked(::inotify_add_watch(events_.get(), ProcPath(fd).c_str(), watched_events)));
    by_descriptor_[fd] = by_watch_[watch] = listener;
    return watch;
}

void LeaseMonitor::forget(int fd, int watch) {
    ::inotify_rm_watch(events_.get(), watch);
    const std::lock_guard lock(mutex_);
    by_descriptor_.erase(fd);
    by_watch_.erase(watch);
}

Result<> LeaseMonitor::mute(int fd, bool muted) {
    return succeeded(::inotify_add_watch(events_.get(), ProcPath(fd).c_str(), muted ? no_events : watched_events));
}

Result<> LeaseMonitor::set_lease(int fd, int type) const {
    // The kernel forgets both whenever a lease ends, and would then signal the whole process.
    const f_owner_ex owner{.type = F_OWNER_TID, .pid = thread_id_};
    TRY(succeeded(::fcntl(fd, F_SETOWN_EX, &owner)));
    TRY(succeeded(::fcntl(fd, F_SETSIG, lease_signal())));
    return succeeded(::fcntl(fd, F_SETLEASE, type));
}

void LeaseMonitor::post(std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
    ::eventfd_write(wake_.get(), 1);
}

void LeaseMonitor::run() {
    std::array<pollfd, 3> sources{{{signals_.get(), POLLIN}, {events_.get(), POLLIN}, {wake_.get(), POLLIN}}};
    while (!stopping_) {
        if (::poll(sources.data(), sources.size(), -1) <= 0) continue;
        if (sources[0].revents != 0) read_signals();
        if (sources[1].revents != 0) read_events();
        if (sources[2].revents != 0) run_jobs();
    }
}

void LeaseMonitor::read_signals() {
    signalfd_siginfo signal{};
    while (::read(signals_.get(), &signal, sizeof signal) > 0) {
        tell(by_descriptor_, signal.ssi_signo == SIGIO ? std::nullopt : std::optional(signal.ssi_fd), false);
    }
}

void LeaseMonitor::read_events() {
    // Watches on files give no names, so events have one size.
    alignas(inotify_event) std::array<std::byte, 256 * sizeof(inotify_event)> buffer;
    const ssize_t size = ::read(events_.get(), buffer.data(), buffer.size());
    for (ssize_t offset = 0; offset < size; offset += sizeof(inotify_event)) {
        const auto* event = reinterpret_cast<const inotify_event*>(&buffer[offset]);
        if ((event->mask & IN_Q_OVERFLOW) != 0) tell(by_watch_, std::nullopt, true);
        if ((event->mask & watched_events) != 0) tell(by_watch_, event->wd, true);
    }
}

void LeaseMonitor::run_jobs() {
    std::vector<std::function<void()>> jobs;
    {
        const std::lock_guard lock(mutex_);
        eventfd_t count = 0;
        ::eventfd_read(wake_.get(), &count);
        jobs.swap(jobs_);
    }
    for (const auto& job : jobs) job();
}

void LeaseMonitor::tell(const Listeners& listeners, std::optional<int> key, bool certain) {
    std::vector<std::weak_ptr<Listener>> chosen;
    {
        const std::lock_guard lock(mutex_);
        if (!key) {
            for (const auto& entry : listeners) chosen.push_back(entry.second);
        } else if (const auto found = listeners.find(*key); found != listeners.end()) {
            chosen.push_back(found->second);
        }
    }
    for (const auto& listener : chosen) {
        if (const auto alive = listener.lock()) alive->on_local_access(certain);
    }
}

}  // namespace sluice::nfs4::fs
