#include "pnfs/metadata/routine.h"

#include <utility>

namespace sluice::pnfs::metadata {

void Routine::start(Round round) {
    thread_ = std::thread([this, round = std::move(round)] {
        while (!is_stopping()) {
            const Duration rest = round();
            std::unique_lock lock(mutex_);
            signal_.wait_for(lock, rest, [this] { return woken_ || stopping_; });
            woken_ = false;
        }
    });
}

void Routine::wake() {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(woken_, true)) signal_.notify_all();
}

void Routine::stop() {
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
        signal_.notify_all();
    }
    if (thread_.joinable()) thread_.join();
}

bool Routine::is_stopping() const {
    const std::lock_guard lock(mutex_);
    return stopping_;
}

bool Routine::pause(Duration time) {
    std::unique_lock lock(mutex_);
    return !signal_.wait_for(lock, time, [this] { return stopping_; });
}

}  // namespace sluice::pnfs::metadata
