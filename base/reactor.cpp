#include "base/reactor.h"

#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory_resource>
#include <mutex>
#include <optional>
#include <span>
#include <system_error>
#include <unordered_map>
#include <vector>

#include "base/counter.h"
#include "base/unique_fd.h"

namespace sluice {
namespace {

using namespace std::chrono_literals;

/// Spinning saves a wake-up when the next call is close behind, and otherwise takes a core from whoever would send
/// it. So each spin in a row that finds nothing doubles the number of pauses that go without one. An eager policy lets
/// the first few pass, and forgives all at the next success.
class SpinPolicy {
public:
    explicit SpinPolicy(bool eager) : eager_(eager) {}

    [[nodiscard]] bool worth_trying() {
        if (skips_left_ == 0) return true;
        --skips_left_;
        return false;
    }
    void paid() { penalty_ = eager_ ? 0 : penalty_ / 2; }
    void wasted() {
        skips_left_ = eager_ ? penalty_ / eager_divisor : penalty_;
        penalty_ = std::min(2 * penalty_ + 1, max_skips);
    }

private:
    static constexpr unsigned max_skips = 1023;
    static constexpr unsigned eager_divisor = 8;
    const bool eager_;
    unsigned penalty_ = 0;
    unsigned skips_left_ = 0;
};

/// How long a spin lasts. Where system calls are slow, so are wake-ups and the peer, so it is counted in polls.
class SpinWindow {
public:
    [[nodiscard]] Duration length() const { return std::clamp(polls * quickest_poll_, shortest, longest); }
    void note_poll(Duration took) { quickest_poll_ = std::min(quickest_poll_, took); }

private:
    static constexpr int polls = 400;
    static constexpr Duration shortest = 60us;
    static constexpr Duration longest = 2ms;
    Duration quickest_poll_ = longest;
};

UniqueFd must_open(int fd, const char* what) {
    if (fd < 0) throw std::system_error(errno, std::generic_category(), what);
    return UniqueFd(fd);
}

bool run_all(TaskList& tasks) {
    const bool any = !tasks.empty();
    while (!tasks.empty()) {
        Task& task = tasks.front();
        tasks.pop_front();
        task.run();
    }
    return any;
}

}  // namespace

struct Reactor::Loop final : Watcher {
    /// Busy pollers need no system call, so descriptors are then checked only once in this many turns.
    static constexpr std::uint64_t turns_between_checks = 4;
    using TimerKey = std::pair<Instant, TimerId>;

    explicit Loop(const Clock& source) : clock(source) {}

    /// The wake-up is edge-triggered, so there is nothing to read.
    void on_ready(std::uint32_t /*epoll_events*/) override {}

    bool turn(int timeout_ms) {
        turns.add();
        const bool skip = pollers_busy && turns.value() % turns_between_checks != 0;
        // A turn that has not looked cannot say that there is no work.
        bool found = skip || handle_descriptors(timeout_ms);
        pollers_busy = poll_all();
        found |= pollers_busy;
        found |= run_posted();
        found |= run_timers();
        found |= run_all(deferred);
        return found;
    }

    bool handle_descriptors(int timeout_ms) {
        const int count = epoll_wait(epoll.get(), events.data(), events.size(), timeout_ms);
        asleep.store(false, std::memory_order_relaxed);
        ready = std::span(events).first(std::max(count, 0));
        for (const epoll_event& event : ready) {
            if (event.data.ptr != nullptr) static_cast<Watcher*>(event.data.ptr)->on_ready(event.events);
        }
        ready = {};
        return count > 0;
    }

    // By index, because a poller may add or remove pollers.
    bool poll_all() {
        bool found = false;
        for (std::size_t i = 0; i < pollers.size(); ++i) found |= pollers[i] != nullptr && pollers[i]->poll();
        std::erase(pollers, nullptr);
        return found;
    }

    bool run_posted() {
        if (!has_posts.load(std::memory_order_acquire)) return false;
        TaskList tasks;
        std::vector<std::function<void()>> functions;
        {
            const std::lock_guard lock(mutex);
            tasks.swap(posted_tasks);
            functions.swap(posted_functions);
            has_posts.store(false, std::memory_order_relaxed);
        }
        run_all(tasks);
        for (const auto& function : functions) function();
        return true;
    }

    bool run_timers() {
        if (timers.empty()) return false;
        const TimerKey newest{clock.now(), TimerId{last_timer}};
        bool any = false;
        while (!timers.empty() && timers.begin()->first <= newest) {
            const auto due = timers.extract(timers.begin());
            deadlines.erase(due.key().second);
            due.mapped()();
            any = true;
        }
        return any;
    }

    bool spin() {
        SpinPolicy& policy = workers_are_busy ? beside_workers : alone;
        if (!policy.worth_trying()) return false;
        const Instant began = std::chrono::steady_clock::now();
        std::optional<Instant> previous;
        do {
            // The peer, a worker or the soft-RoCE thread may be waiting for this very core.
            sched_yield();
            const Instant now = std::chrono::steady_clock::now();
            if (previous) spin_window.note_poll(now - *previous);
            previous = now;
            if (now - began > spin_window.length()) {
                policy.wasted();
                return false;
            }
        } while (!turn(0));
        policy.paid();
        return true;
    }

    void sleep() {
        for (std::size_t i = 0; i < pollers.size(); ++i) {
            if (pollers[i] != nullptr) pollers[i]->prepare_to_sleep();
        }
        if (poll_all() || !deferred.empty()) return;
        {
            const std::lock_guard lock(mutex);
            if (has_posts.load(std::memory_order_relaxed)) return;
            asleep.store(true, std::memory_order_relaxed);
        }
        sleeps.add();
        turn(ms_to_next_timer());
    }

    [[nodiscard]] int ms_to_next_timer() const {
        if (timers.empty()) return -1;
        const Duration wait = std::clamp<Duration>(timers.begin()->first.first - clock.now(), 1ms, 1h);
        return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(wait).count());
    }

    void post(auto&& enqueue) {
        std::unique_lock lock(mutex);
        enqueue();
        has_posts.store(true, std::memory_order_release);
        if (!asleep.exchange(false, std::memory_order_relaxed)) return;
        lock.unlock();
        eventfd_write(wake_fd.get(), 1);
    }

    const Clock& clock;
    UniqueFd epoll = must_open(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
    UniqueFd wake_fd = must_open(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
    std::array<epoll_event, 128> events{};
    std::span<epoll_event> ready;
    std::vector<Poller*> pollers;
    bool pollers_busy = false;
    TaskList deferred;
    /// READ and WRITE arm timers, and must not allocate.
    std::pmr::unsynchronized_pool_resource timer_memory;
    std::pmr::map<TimerKey, std::function<void()>> timers{&timer_memory};
    std::pmr::unordered_map<TimerId, Instant> deadlines{&timer_memory};
    std::uint64_t last_timer = 0;
    SpinPolicy alone{true};
    /// Workers need cores too, and may be waiting for a disk.
    SpinPolicy beside_workers{false};
    SpinWindow spin_window;
    bool workers_are_busy = false;
    Counter turns;
    Counter sleeps;

    // What other threads write has a cache line to itself.
    alignas(64) std::mutex mutex;
    TaskList posted_tasks;
    std::vector<std::function<void()>> posted_functions;
    std::atomic<bool> has_posts{false};
    std::atomic<bool> asleep{false};
    std::atomic<bool> stopping{false};
};

Reactor::Reactor(const Clock& clock) : loop_(std::make_unique<Loop>(clock)) {
    watch(loop_->wake_fd.get(), EPOLLIN | EPOLLET, *loop_);
}

Reactor::~Reactor() = default;

void Reactor::run() {
    while (!loop_->stopping.load(std::memory_order_acquire)) {
        if (!loop_->turn(0) && !loop_->spin() && !loop_->stopping.load(std::memory_order_acquire)) loop_->sleep();
    }
    loop_->stopping.store(false);
}

bool Reactor::turn() {
    return loop_->turn(0);
}

void Reactor::stop() {
    loop_->post([this] { loop_->stopping.store(true); });
}

void Reactor::watch(int fd, std::uint32_t epoll_events, Watcher& watcher) {
    epoll_event event{.events = epoll_events, .data = {.ptr = &watcher}};
    if (epoll_ctl(loop_->epoll.get(), EPOLL_CTL_MOD, fd, &event) == 0) return;
    if (epoll_ctl(loop_->epoll.get(), EPOLL_CTL_ADD, fd, &event) == 0) return;
    throw std::system_error(errno, std::generic_category(), "epoll_ctl");
}

void Reactor::unwatch(int fd, Watcher& watcher) {
    epoll_ctl(loop_->epoll.get(), EPOLL_CTL_DEL, fd, nullptr);
    for (epoll_event& event : loop_->ready) {
        if (event.data.ptr == &watcher) event.data.ptr = nullptr;
    }
}

void Reactor::add_poller(Poller& poller) {
    loop_->pollers.push_back(&poller);
}

void Reactor::remove_poller(Poller& poller) {
    std::replace(loop_->pollers.begin(), loop_->pollers.end(), &poller, static_cast<Poller*>(nullptr));
}

void Reactor::note_workers(bool busy) {
    loop_->workers_are_busy = busy;
}

void Reactor::defer(Task& task) {
    loop_->deferred.push_back(task);
}

void Reactor::post(Task& task) {
    loop_->post([&] { loop_->posted_tasks.push_back(task); });
}

void Reactor::post(std::function<void()> function) {
    loop_->post([&] { loop_->posted_functions.push_back(std::move(function)); });
}

Reactor::TimerId Reactor::after(Duration delay, std::function<void()> function) {
    const TimerId id{++loop_->last_timer};
    const Instant deadline = loop_->clock.now() + delay;
    loop_->timers[{deadline, id}] = std::move(function);
    loop_->deadlines.emplace(id, deadline);
    return id;
}

void Reactor::cancel(TimerId timer) {
    if (const auto entry = loop_->deadlines.extract(timer)) loop_->timers.erase({entry.mapped(), timer});
}

const Clock& Reactor::clock() const {
    return loop_->clock;
}

Reactor::Heartbeat Reactor::heartbeat() const {
    return {loop_->turns.value(), loop_->sleeps.value(), loop_->asleep.load(std::memory_order_relaxed)};
}

}  // namespace sluice
