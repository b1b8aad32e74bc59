#include "daemon/threads.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

namespace sluice::daemon {
namespace {

unsigned usable_cores() {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return std::thread::hardware_concurrency();
    return static_cast<unsigned>(CPU_COUNT(&allowed));
}

}  // namespace

// Half the cores are left to the workers and the kernel's network stack.
unsigned Threads::reactor_count(const config::Server& settings) {
    return settings.reactors.value_or(std::clamp(usable_cores() / 2, 1U, 16U));
}

// Workers mostly wait, and start only when needed, so there may be many more than cores.
unsigned Threads::worker_count(const config::Server& settings) {
    return settings.workers.value_or(std::clamp(usable_cores() * 4, 32U, 256U));
}

Threads::Threads(const config::Server& settings, const Clock& clock)
    : probes_(reactor_count(settings) + 1), workers_(worker_count(settings)) {
    while (reactors_.size() + 1 < probes_.size()) reactors_.emplace_back(clock);
}

std::vector<Reactor*> Threads::reactors() {
    std::vector<Reactor*> all(reactors_.size());
    std::ranges::transform(reactors_, all.begin(), [](Reactor& reactor) { return &reactor; });
    return all;
}

void Threads::start_reactors() {
    for (Reactor& reactor : reactors_) {
        running_.emplace_back([&reactor] {
            pthread_setname_np(pthread_self(), "reactor");
            reactor.run();
        });
    }
}

void Threads::stop_reactors() {
    for (std::size_t index = 0; index < running_.size(); ++index) reactors_[index].stop();
    running_.clear();
}

bool Threads::made_progress() {
    if (std::ranges::any_of(probes_, [](const Probe& probe) { return probe.waiting.load(); })) return false;
    for (Probe& probe : probes_) probe.waiting = true;
    for (std::size_t index = 0; index < reactors_.size(); ++index) reactors_[index].post(probes_[index]);
    TaskList batch;
    batch.push_back(probes_.back());
    workers_->submit(batch);
    return true;
}

std::jthread repeat(Duration period, std::function<void()> function) {
    return std::jthread([period, function = std::move(function)](const std::stop_token& stop) {
        pthread_setname_np(pthread_self(), "ticker");
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any timer;
        while (!timer.wait_for(lock, stop, period, [&] { return stop.stop_requested(); })) function();
    });
}

}  // namespace sluice::daemon
