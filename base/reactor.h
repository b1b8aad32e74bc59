#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/clock.h"
#include "base/task.h"

namespace sluice {

/// One thread's event loop. Everything here belongs to that thread unless it says otherwise.
///
/// A turn handles ready descriptors, polls the pollers, runs posted tasks and due timers, and last runs deferred
/// tasks, which is where a turn's posts, writes and wake-ups go out as batches.
class Reactor {
public:
    class Watcher {
    public:
        virtual ~Watcher() = default;
        virtual void on_ready(std::uint32_t epoll_events) = 0;
    };

    /// A source that is cheaper to poll than to wait for, such as a completion queue.
    class Poller {
    public:
        virtual ~Poller() = default;
        /// Returns whether it found work.
        virtual bool poll() = 0;
        /// Arms a watched descriptor to fire on new work. The reactor polls once more afterwards, then sleeps.
        virtual void prepare_to_sleep() = 0;
    };

    enum class TimerId : std::uint64_t {};

    /// For a watchdog: the reactor is stuck if it is awake and its turns have not moved since the last look.
    struct Heartbeat {
        std::uint64_t turns = 0;
        std::uint64_t sleeps = 0;
        bool asleep = false;
    };

    explicit Reactor(const Clock& clock);
    ~Reactor();

    /// Turns until stop().
    void run();
    /// One turn that never sleeps. Returns whether it found work.
    bool turn();
    /// Any thread.
    void stop();

    /// Starts watching `fd`, or changes its events.
    void watch(int fd, std::uint32_t epoll_events, Watcher& watcher);
    /// After this the watcher is not called again, even for events already collected.
    void unwatch(int fd, Watcher& watcher);
    void add_poller(Poller& poller);
    void remove_poller(Poller& poller);
    /// Whether some of its calls are on workers, beside which it spins less readily.
    void note_workers(bool busy);

    /// Runs `task` at the end of this turn, even if a deferred task asks.
    void defer(Task& task);
    /// Any thread. Wakes the reactor only if it sleeps.
    void post(Task& task);
    void post(std::function<void()> function);

    TimerId after(Duration delay, std::function<void()> function);
    void cancel(TimerId timer);

    [[nodiscard]] const Clock& clock() const;
    /// Any thread.
    [[nodiscard]] Heartbeat heartbeat() const;

private:
    struct Loop;
    std::unique_ptr<Loop> loop_;
};

}  // namespace sluice
