#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "base/result.h"

namespace sluice::nfs4::fs {

/// A sync passes on the block layer's errors, and some of those would read as "try again" or "no such attribute".
[[nodiscard]] inline std::errc as_sync_failure(std::errc cause) {
    const bool is_full = cause == std::errc::no_space_on_device || cause == static_cast<std::errc>(EDQUOT);
    return is_full ? cause : std::errc::io_error;
}

/// Runs one sync at a time. Those who arrive during one share the next.
class GroupCommit {
public:
    /// Returns once a sync that began after this call has ended, and fails if any failed meanwhile.
    template <class Sync>
    Result<> run(Sync sync) {
        std::unique_lock lock(mutex_);
        const std::uint64_t failures_before = failures_;
        const std::uint64_t needed = begun_ + 1;
        ended_one_.wait(lock, [&] { return ended_ >= needed || ended_ == begun_; });
        if (ended_ < needed) {
            ++begun_;
            lock.unlock();
            const Result<> result = sync();
            lock.lock();
            if (!result) {
                error_ = result.error();
                ++failures_;
            }
            ++ended_;
            ended_one_.notify_all();
        }
        return check_since(failures_before);
    }

    /// The kernel reports a lost write to one sync only, which may be another caller's. Take this before writing...
    [[nodiscard]] std::uint64_t failures() const { return failures_; }
    /// ...and ask this after the sync.
    Result<> check_since(std::uint64_t failures) const {
        if (failures_ != failures) return fail(error_.load());
        return {};
    }

private:
    std::mutex mutex_;
    std::condition_variable ended_one_;
    std::uint64_t begun_ = 0;
    std::uint64_t ended_ = 0;
    std::atomic<std::uint64_t> failures_{0};
    std::atomic<std::errc> error_{};
};

/// Counts events that a sync has yet to cover.
class Backlog {
public:
    void add() { ++added_; }
    [[nodiscard]] bool empty() const { return covered_ == added_; }

    /// Runs `sync`, and strikes off the events from before it. One thread at a time may call this.
    template <class Sync>
    Result<> cover(Sync sync) {
        const std::uint64_t added = added_;
        const Result<> result = sync();
        covered_ = added;
        return result;
    }

private:
    std::atomic<std::uint64_t> added_{0};
    std::atomic<std::uint64_t> covered_{0};
};

}  // namespace sluice::nfs4::fs
