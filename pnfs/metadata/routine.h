#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "base/clock.h"

namespace sluice::pnfs::metadata {

/// A thread that does one job again and again. Any thread may call it.
class Routine {
public:
    /// Returns how long to sleep before the next round, unless woken.
    using Round = std::function<Duration()>;
    static constexpr Duration until_woken = std::chrono::hours(1);

    ~Routine() { stop(); }

    void start(Round round);
    /// Has another round begin soon. Never blocks.
    void wake();
    /// Waits for the round in progress.
    void stop();
    [[nodiscard]] bool is_stopping() const;
    /// For a round to wait in. Returns false if it is time to stop.
    bool pause(Duration time);

private:
    mutable std::mutex mutex_;
    std::condition_variable signal_;
    bool woken_ = false;
    bool stopping_ = false;
    std::thread thread_;
};

}  // namespace sluice::pnfs::metadata
