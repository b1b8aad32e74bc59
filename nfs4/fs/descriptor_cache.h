#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

#include "base/clock.h"
#include "base/result.h"
#include "base/task.h"

namespace sluice::nfs4::fs {

/// Shares out RLIMIT_NOFILE, and closes the descriptors that are kept only in case they are wanted again: when they
/// have been idle, or when there are too many. Any thread may call it.
class DescriptorCache {
public:
    /// Something that keeps one such descriptor.
    class Keeper {
    public:
        virtual ~Keeper() = default;

    protected:
        void note_use() {
            if (!used_.load(std::memory_order_relaxed)) used_.store(true, std::memory_order_relaxed);
        }

    private:
        friend DescriptorCache;

        virtual void close_idle(Blocking blocking) = 0;
        /// Called by each sweep that keeps it.
        virtual void age() {}

        std::atomic<bool> used_{false};
        std::atomic<bool> listed_{false};
        Instant last_used_;
    };

    explicit DescriptorCache(const Clock& clock);

    /// Call after `keeper` got its descriptor, with no lock held. Does nothing if it is listed already.
    void admit(std::shared_ptr<Keeper> keeper, Blocking blocking);
    void sweep() { close_unused_for(idle_time); }
    void clear() { close_unused_for(Duration::zero()); }

    /// Counts the files that are open for their data, and refuses one that would leave too little for connections.
    Result<> reserve_open_file();
    void release_open_file() { --open_files_; }

private:
    static constexpr Duration idle_time = std::chrono::seconds(2);
    static constexpr std::size_t max_cached = 131'072;
    static constexpr std::size_t shard_count = 16;

    struct alignas(64) Shard {
        std::mutex mutex;
        std::deque<std::shared_ptr<Keeper>> keepers;
    };

    void close_unused_for(Duration time);

    const Clock& clock_;
    std::size_t max_per_shard_;
    std::size_t max_open_files_;
    std::atomic<std::size_t> open_files_{0};
    std::array<Shard, shard_count> shards_;
};

}  // namespace sluice::nfs4::fs
