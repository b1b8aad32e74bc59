#include "pnfs/metadata/grants.h"

#include <utility>

namespace sluice::pnfs::metadata {

Serial Grants::add(nfs4::ClientId client, bool writable, Serial fresh) {
    const std::lock_guard lock(mutex_);
    for (auto& [grant, live] : live_) {
        if (live.client != client || live.writable != writable) continue;
        ++live.holders;
        return grant;
    }
    live_.emplace(fresh, Live{client, writable});
    if (writable) ++writers_;
    return fresh;
}

void Grants::end(Serial grant, bool revoked) {
    const std::lock_guard lock(mutex_);
    const auto found = live_.find(grant);
    if (found == live_.end() || (--found->second.holders > 0 && !revoked)) return;
    news_.revoked |= revoked;
    if (!live_.extract(found).mapped().writable) return;
    --writers_;
    news_.writer_ended = true;
    news_.writer_revoked |= revoked;
}

bool Grants::allows(Serial grant, bool writing) const {
    const std::lock_guard lock(mutex_);
    const auto found = live_.find(grant);
    return found != live_.end() && (found->second.writable || !writing);
}

bool Grants::has_any() const {
    const std::lock_guard lock(mutex_);
    return !live_.empty();
}

bool Grants::has_writers() const {
    const std::lock_guard lock(mutex_);
    return writers_ > 0;
}

bool Grants::has_any_up_to(Serial grant) const {
    const std::lock_guard lock(mutex_);
    return !live_.empty() && live_.begin()->first <= grant;
}

bool Grants::has_news() const {
    const std::lock_guard lock(mutex_);
    return news_.writer_ended || news_.revoked;
}

Grants::News Grants::take_news() {
    const std::lock_guard lock(mutex_);
    return std::exchange(news_, {});
}

}  // namespace sluice::pnfs::metadata
