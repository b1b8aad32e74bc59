#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace sluice::nfs4::state {

/// Runs its action the first time that it is woken, from any thread. The action must not block.
class Waiter {
public:
    explicit Waiter(std::function<void()> action) : action_(std::move(action)) {}

    void wake() {
        if (!woken_.exchange(true)) action_();
    }

private:
    std::function<void()> action_;
    std::atomic<bool> woken_{false};
};

/// Tells waiters that something has changed. Any thread may call it.
class Signal {
public:
    /// Take this while the condition that forces the wait still holds.
    [[nodiscard]] std::uint64_t count() const { return count_; }
    /// Wakes `waiter` at the first raise after `count` was taken, which may be now.
    void wake_after(std::uint64_t count, const std::shared_ptr<Waiter>& waiter);
    void raise();

private:
    std::mutex mutex_;
    std::atomic<std::uint64_t> count_{0};
    std::vector<std::weak_ptr<Waiter>> waiters_;
};

}  // namespace sluice::nfs4::state
