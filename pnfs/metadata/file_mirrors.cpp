#include "pnfs/metadata/file_state.h"

namespace sluice::pnfs::metadata {

using nfs4::Status;
using Standing = Share::Standing;
using Urgency = Record::Urgency;

std::vector<Share*> FileState::readable_mirrors() {
    std::vector<Share*> mirrors;
    for (Share& share : placement().shares) {
        if (share.is_current() && context.fleet.is_up(share.store)) mirrors.push_back(&share);
    }
    if (!placement().unequal || mirrors.empty()) return mirrors;
    const auto reference = std::ranges::find(mirrors, reference_, &Share::store);
    if (reference != mirrors.end()) return {*reference};
    // What was made equal to another mirror says nothing about this one.
    mirrors.resize(1);
    reference_ = mirrors.front()->store;
    for (Share& share : placement().shares) share.activity.equalized = false;
    return mirrors;
}

bool FileState::has_stand_in(const Share& share) const {
    return any_share([&](const Share& other) {
        return &other != &share && other.is_current() && !other.activity.damaged && context.fleet.is_up(other.store);
    });
}

bool FileState::mark_stale(Share& share) {
    if (!placement().is_mirrored() || !share.is_current() || !has_stand_in(share)) return false;
    retire(share);
    share.standing = Standing::stale;
    return true;
}

bool FileState::give_up_on(Share& share) {
    if (!placement().is_mirrored() || !share.is_current()) return false;
    // Servers fail together, and the heartbeat may not know yet.
    std::ignore = settle([&](const Share& other) { return &other != &share && other.is_current(); });
    return !share.is_current() || mark_stale(share);
}

void FileState::retire(Share& share) {
    share.standing = Standing::retired;
    share.min_length.reset();
    share.activity.dirty = share.activity.unsynced = false;
    share.activity.fence_due = share.activity.admitted;
    if (placement().current_count() < 2) placement().unequal = false;
    if (copying && (copying->source == share.store || copying->target == share.store)) copying.reset();
    record.mark_changed(Urgency::on_disk);
    recall();
}

void FileState::mark_unequal(StoreId reference) {
    Placement& file = placement();
    if (!file.is_mirrored() || file.current_count() < 2) return;
    copying.reset();
    for (Share& share : file.shares) share.activity.equalized = false;
    if (reference != StoreId::none) reference_ = reference;
    if (std::exchange(file.unequal, true)) return;
    record.mark_changed(Urgency::on_disk);
    // Readers may be using any of them.
    recall();
}

void FileState::expect_unsynced(Share& share) const {
    if (!record.placement.is_mirrored() || std::exchange(share.activity.unsynced, true)) return;
    share.activity.unsynced_in = context.fleet.boot_of(share.store);
}

void FileState::take_failure(Share& share, Status status) {
    Share::Activity& activity = share.activity;
    if (!placement().is_mirrored() || !share.is_current()) return;
    activity.damaged |= status == Status::io;
    if (status != Status::delay && mark_stale(share)) return;
    if (activity.admitted || (!activity.dirty && !activity.unsynced)) return;
    // Nobody writes to this mirror any more, and another has told the size, so it need not be waited for.
    const auto has_told_size = [&](const Share& other) {
        return &other != &share && other.is_current() && !other.is_dirty();
    };
    if (!has_stand_in(share) || !any_share(has_told_size)) return;
    if (!share.min_length && mark_stale(share)) return;
    activity.dirty = activity.unsynced = activity.fence_due = false;
    mark_unequal();
}

}  // namespace sluice::pnfs::metadata
