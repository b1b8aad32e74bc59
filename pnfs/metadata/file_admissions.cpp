#include "pnfs/metadata/file_state.h"

namespace sluice::pnfs::metadata {

using nfs4::NfsResult;
using nfs4::Status;
using Urgency = Record::Urgency;

namespace {

/// How long past a lease a store that is out of reach may go on honouring a ticket.
constexpr auto ticket_overhang = (DataServer::ticket_heartbeats + 1) * DataServer::heartbeat_period;

}  // namespace

void FileState::take_news() {
    const Grants::News news = grants_.take_news();
    for (Share& share : placement().shares) {
        Share::Activity& activity = share.activity;
        activity.serves_revoked |= news.revoked && activity.admitted;
        activity.fence_due |= activity.serves_revoked || (news.writer_ended && activity.dirty);
    }
    if (news.writer_revoked) mark_unequal();
    if (news.writer_ended) last_write_activity_ = context.self.clock.now();
    if (!grants_.has_writers()) cut_under_layout_ = false;
    forget_ended_admissions();
}

void FileState::forget_ended_admissions() {
    const Instant expired_before = context.self.clock.now() - context.self.lease - ticket_overhang;
    for (Share& share : placement().shares) {
        Share::Activity& activity = share.activity;
        if (!activity.admitted) continue;
        // A layout that ends after the news were taken may have been revoked, so it counts as out until the next time.
        const bool given_back =
            !activity.serves_revoked && !grants_.has_any_up_to(activity.last_grant) && !grants_.has_news();
        if (given_back || activity.admitted_at < expired_before) activity.end_admission();
    }
}

NfsResult<> FileState::fence(const Filter& chosen) {
    const auto is_serving = [&](const Share& share) { return share.activity.admitted && chosen(share); };
    if (!any_share(is_serving)) return {};
    for (Share& share : placement().shares) share.activity.fence_due |= is_serving(share);
    std::ignore = settle(is_serving);
    if (!any_share(is_serving)) return save();
    recall();
    return fail(Status::delay);
}

void FileState::fence_readers() {
    if (!context.readers.may_read(placement().object, context.self.clock.now())) return;
    for (Share& share : placement().shares) share.activity.fence_due |= share.is_current();
    std::ignore = settle([](const Share& share) { return share.activity.fence_due; });
    // A store that has lost this server stops serving by itself.
    for (Share& share : placement().shares) share.activity.fence_due &= share.activity.admitted || share.is_dirty();
}

// Writes do not say whose they are, so root keeps the set-id bits only once all others' have come to light.
void FileState::note_writer(const nfs4::fs::Caller& caller) {
    if (caller.credentials.uid != 0) return record.expect_unprivileged_write(true);
    if (!grants_.has_writers() && !any_share(&Share::is_dirty) && record.is_saved())
        record.expect_unprivileged_write(false);
}

NfsResult<> FileState::begin_writing(const nfs4::fs::Caller& caller, bool by_layout) {
    Placement& file = placement();
    last_write_activity_ = context.self.clock.now();
    note_writer(caller);
    if (file.is_mirrored()) {
        for (Share& share : file.shares) {
            if (!context.fleet.is_up(share.store)) give_up_on(share);
        }
    }
    const bool was_writing = record.is_journalled_as_writing();
    // Mirrors must be found after a crash even if nobody looks at the file.
    if (!by_layout || file.is_mirrored() || file.fresh_in != context.self.incarnation) record.set_writing(true);
    // Stripes that were never written need no drain: when their store has gone, mending finds them another.
    const bool has_homeless_stripes = !file.is_mirrored() && any_share([&](const Share& share) {
        return !share.may_have_object() && !context.fleet.server_of(share.store) &&
               context.fleet.is_leaving(share.store);
    });
    if (has_homeless_stripes) record.mark_changed(Urgency::in_cache);
    const NfsResult<> saved = save();
    // Otherwise each file that was refused would stay in memory for as long as the journal cannot be written.
    if (!saved && !grants_.has_writers() && !any_share(&Share::is_dirty)) record.set_writing(was_writing);
    TRY(saved);
    if (has_homeless_stripes) return fail(Status::delay);
    return fence([](const Share& share) { return !share.is_current(); });
}

NfsResult<> FileState::prepare_write(Share& share) {
    TRY(catch_up(share));
    const bool mirrored = placement().is_mirrored();
    return fence([&](const Share& other) {
        return &other != &share && (!other.is_current() || (!mirrored && other.activity.knows_size));
    });
}

NfsResult<Terms> FileState::admit(StoreId store, Serial grant, Need need) {
    Share* share = placement().find(store);
    if (share == nullptr || !grants_.allows(grant, need == Need::write)) return fail(Status::pnfs_no_layout);
    TRY(need == Need::write ? prepare_write(*share) : catch_up(*share));
    // Of mirrors that may differ, any may be the longest.
    if (need == Need::size || placement().unequal) TRY(refresh());
    if (!share->is_current()) return fail(Status::pnfs_no_layout);
    // A writer that has to ask is moving from store to store, and each would have to be fenced for the next.
    return note_admission(*share, grant, need == Need::write, need != Need::write);
}

std::optional<Terms> FileState::issue_ticket(Share& share, Serial grant, bool writable) {
    const bool others_rely_on_size = !placement().is_mirrored() && any_share([&](const Share& other) {
        return &other != &share && other.activity.knows_size;
    });
    if (share.is_owed_something() || !record.is_saved() || !context.fleet.is_up(share.store)) return std::nullopt;
    if (writable && others_rely_on_size) return std::nullopt;
    return note_admission(share, grant, writable, true);
}

Terms FileState::note_admission(Share& share, Serial grant, bool writing, bool may_be_final) {
    const Placement& file = placement();
    const bool size_is_final =
        file.is_mirrored() ||
        (may_be_final && !any_share([&](const Share& other) { return &other != &share && other.is_dirty(); }));
    Share::Activity& activity = share.activity;
    activity.admitted = true;
    activity.knows_size |= size_is_final;
    activity.dirty |= writing;
    activity.last_grant = std::max(activity.last_grant, grant);
    activity.admitted_at = context.self.clock.now();
    if (writing) {
        expect_unsynced(share);
    } else {
        context.readers.note(file.object, activity.admitted_at + context.self.lease + ticket_overhang);
    }
    return {share.min_length, file.size, size_is_final, file.stripes_of(share)};
}

}  // namespace sluice::pnfs::metadata
