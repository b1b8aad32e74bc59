#pragma once

#include <deque>
#include <optional>
#include <thread>
#include <vector>

#include "base/reactor.h"
#include "base/worker_pool.h"
#include "config/settings.h"

namespace sluice::daemon {

/// The reactors and workers of one server. One thread at a time may call it.
class Threads {
public:
    Threads(const config::Server& settings, const Clock& clock);
    ~Threads() { stop_reactors(); }

    /// What `auto` stands for on this machine.
    [[nodiscard]] static unsigned reactor_count(const config::Server& settings);
    [[nodiscard]] static unsigned worker_count(const config::Server& settings);

    [[nodiscard]] std::vector<Reactor*> reactors();
    [[nodiscard]] WorkerPool& workers() { return *workers_; }

    void start_reactors();
    void stop_reactors();
    /// Waits for what is queued. The pool is then gone.
    void finish_workers() { workers_.reset(); }

    /// Whether every reactor, and a worker, has run since the last call.
    [[nodiscard]] bool made_progress();

private:
    struct Probe final : Task {
        // Brief, so that it gets past workers that only wait for a slow disk or data server.
        Probe() { brief = true; }
        void run() override { waiting = false; }
        std::atomic<bool> waiting{false};
    };

    std::deque<Probe> probes_;  // one for each reactor, then the workers'
    std::deque<Reactor> reactors_;
    std::optional<WorkerPool> workers_;
    std::vector<std::jthread> running_;
};

/// Calls a function at intervals, on a thread of its own, until it is destroyed.
[[nodiscard]] std::jthread repeat(Duration period, std::function<void()> function);

}  // namespace sluice::daemon
