#include "nfs4/ops/parking.h"

namespace sluice::nfs4::ops {

void Parking::park(state::Signal& signal, std::uint64_t count, Instant deadline, std::function<void()> resume) {
    const auto waiter = std::make_shared<state::Waiter>(std::move(resume));
    {
        const std::lock_guard lock(mutex_);
        waiters_.emplace(deadline, waiter);
    }
    signal.wake_after(count, waiter);
    tick();
}

void Parking::tick() {
    const std::lock_guard lock(mutex_);
    const auto end = closed_ ? waiters_.end() : waiters_.upper_bound(clock_.now());
    for (auto due = waiters_.begin(); due != end; due = waiters_.erase(due)) due->second->wake();
}

void Parking::close() {
    closed_ = true;
    tick();
}

}  // namespace sluice::nfs4::ops
