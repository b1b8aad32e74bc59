#include "nfs4/fs/descriptor_cache.h"

#include <sys/resource.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace sluice::nfs4::fs {

DescriptorCache::DescriptorCache(const Clock& clock) : clock_(clock) {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    max_per_shard_ = std::max<std::size_t>(std::min<std::size_t>(limit.rlim_cur / 4, max_cached) / shard_count, 1);
    max_open_files_ = limit.rlim_cur / 8 * 5;
}

void DescriptorCache::admit(std::shared_ptr<Keeper> keeper, Blocking blocking) {
    if (keeper->listed_ || keeper->listed_.exchange(true)) return;
    thread_local std::size_t turn = 0;
    Shard& shard = shards_[++turn % shard_count];
    std::shared_ptr<Keeper> evicted;
    {
        const std::lock_guard lock(shard.mutex);
        // One that was used since it last came to the front gets another round.
        for (std::size_t chances = max_per_shard_; !evicted && shard.keepers.size() >= max_per_shard_; --chances) {
            evicted = std::move(shard.keepers.front());
            shard.keepers.pop_front();
            if (chances > 0 && evicted->used_.exchange(false)) {
                evicted->last_used_ = clock_.now();
                shard.keepers.push_back(std::exchange(evicted, nullptr));
            }
        }
        keeper->last_used_ = clock_.now();
        shard.keepers.push_back(std::move(keeper));
    }
    if (evicted) {
        evicted->listed_ = false;
        evicted->close_idle(blocking);
    }
}

void DescriptorCache::close_unused_for(Duration time) {
    const Instant now = clock_.now();
    for (Shard& shard : shards_) {
        std::vector<std::shared_ptr<Keeper>> idle;
        std::vector<std::shared_ptr<Keeper>> kept;
        {
            const std::lock_guard lock(shard.mutex);
            for (std::shared_ptr<Keeper>& keeper : shard.keepers) {
                if (keeper->used_.exchange(false)) keeper->last_used_ = now;
                (time == Duration::zero() || now - keeper->last_used_ >= time ? idle : kept)
                    .push_back(std::move(keeper));
            }
            shard.keepers.assign(kept.begin(), kept.end());
        }
        for (const auto& keeper : kept) keeper->age();
        for (const auto& keeper : idle) {
            keeper->listed_ = false;
            keeper->close_idle(Blocking::allowed);
        }
    }
}

Result<> DescriptorCache::reserve_open_file() {
    if (++open_files_ <= max_open_files_) return {};
    --open_files_;
    return fail(std::errc::too_many_files_open);
}

}  // namespace sluice::nfs4::fs
