#include "pnfs/metadata/file_state.h"

#include "base/log.h"

namespace sluice::pnfs::metadata {

using nfs4::NfsResult;
using nfs4::Status;
using Urgency = Record::Urgency;

namespace {

/// After this long without a write, a store is fenced, so that further questions about the size cost nothing.
constexpr std::chrono::seconds quiet_after{1};

}  // namespace

FileState::FileState(const Context& shared, const nfs4::fs::NodeRef& node, Placement stored, Grants& grants)
    : context(shared), record(shared, node, std::move(stored)), key_(node->key()), grants_(grants) {
    if (!record.was_left_open()) return;
    for (Share& share : placement().shares) {
        share.activity.dirty = share.activity.fence_due = share.is_current() && !share.cut;
    }
    if (record.is_journalled_as_writing()) mark_unequal();
}

bool FileState::any_share(const Filter& filter) const {
    return std::ranges::any_of(record.placement.shares, filter);
}

void FileState::recall() const {
    if (grants_.has_any()) context.recall(key_);
}

bool FileState::is_quiet() const {
    return record.is_saved() && !any_share(&Share::is_unsettled);
}

bool FileState::can_learn_of_object(const Share& share) const {
    return share.is_dirty() && !share.min_length && context.fleet.is_up(share.store);
}

bool FileState::needs_tidying() const {
    if (any_share([&](const Share& share) { return can_learn_of_object(share); })) return true;
    if (!record.is_saved() || any_share([](const Share& share) { return share.activity.fence_due; })) return true;
    if (!grants_.has_writers() && (record.is_journalled_as_writing() || any_share(&Share::is_dirty))) return true;
    return record.has_surplus_in_journal();
}

bool FileState::has_recent_writer() const {
    return !writes.empty() || context.self.clock.now() - last_write_activity_ < quiet_after;
}

NfsResult<> FileState::save() {
    const bool changed = !record.is_saved();
    TRY(record.save(grants_.has_writers() || any_share(&Share::is_dirty)));
    if (changed && record.needs_mending()) context.request_mending();
    return {};
}

NfsResult<> FileState::refresh() {
    if (is_quiet()) return {};
    TRY_LET(unanswered, ask(&Share::is_unsettled, false));
    const auto is_unknown = [&](const Share& share) { return share.is_dirty() && unanswered.contains(share.store); };
    // Each current mirror has every write that was acknowledged.
    const bool known = placement().is_mirrored()
                           ? any_share([&](const Share& share) { return share.is_current() && !is_unknown(share); })
                           : !any_share(is_unknown);
    if (known) return {};
    const bool hopeless =
        any_share([&](const Share& share) { return is_unknown(share) && context.fleet.is_lost(share.store); });
    if (hopeless) return fail(Status::io);
    return unanswered.empty() ? NfsResult<>() : fail(unanswered.begin()->second);
}

NfsResult<> FileState::catch_up(Share& share) {
    if (!share.is_owed_something()) return save();
    return settle([&](const Share& other) { return &other == &share; });
}

NfsResult<> FileState::settle(const Filter& chosen, bool sync) {
    TRY_LET(failures, ask(chosen, sync));
    if (!failures.empty()) return fail(failures.begin()->second);
    return {};
}

NfsResult<FileState::Failures> FileState::ask(const Filter& chosen, bool sync) {
    // A store must not drop bytes on the word of a truncate that a crash could still undo.
    if (any_share([&](const Share& share) { return share.cut && chosen(share); })) TRY(save());

    struct Exchange {
        Share* share;
        control::Settle request;
        NfsResult<control::Settle::Response> answer;
    };
    std::vector<Exchange> exchanges;
    for (Share& share : placement().shares) {
        if (chosen(share)) exchanges.push_back({&share, request_for(share, sync)});
    }
    context.fleet.in_parallel(exchanges.size(), [&](std::size_t index) {
        Exchange& exchange = exchanges[index];
        exchange.answer = context.fleet.call(exchange.share->store, exchange.request);
    });

    Failures failures;
    for (const Exchange& exchange : exchanges) {
        if (exchange.answer) take_answer(*exchange.share, exchange.request, *exchange.answer);
    }
    for (const Exchange& exchange : exchanges) {
        if (exchange.answer) continue;
        take_failure(*exchange.share, exchange.answer.error().status);
        failures[exchange.share->store] = exchange.answer.error().status;
    }
    if (placement().fresh_in != Incarnation::none && !grants_.has_writers() && !any_share(&Share::is_dirty)) {
        record.mark_changed(Urgency::in_cache);
    }
    TRY(save());
    return failures;
}

control::Settle FileState::request_for(const Share& share, bool sync) const {
    const Share::Activity& activity = share.activity;
    control::Settle request{.object = record.placement.object,
                            .fence = activity.fence_due || (activity.dirty && !grants_.has_writers()),
                            .cut = share.cut,
                            .sync = sync};
    if (activity.dirty && context.self.clock.now() - activity.admitted_at >= quiet_after) {
        request.fence_if_unchanged = share.stamp;
    }
    return request;
}

void FileState::take_answer(Share& share, const control::Settle& request, const control::Settle::Response& answer) {
    const control::ObjectState& state = answer.state;
    context.fleet.verifier_after(share.store, answer.verifier);
    if (std::exchange(share.cut, std::nullopt)) {
        // Were this lost, the truncate would be repeated on later writes.
        record.mark_changed(Urgency::on_disk);
        if (request.cut == 0 && !state.exists) share.min_length.reset();
    }
    if (share.is_current()) absorb(share, state, share.activity.dirty);
    if (state.fenced) {
        share.activity.dirty = false;
        share.activity.end_admission();
    }
    if (!request.sync || share.activity.dirty || !std::exchange(share.activity.unsynced, false)) return;
    // If the writer never commits, nobody sends again what a power cut took from this mirror alone.
    if (share.activity.unsynced_in != context.fleet.boot_of(share.store)) mark_unequal();
}

void FileState::absorb(Share& share, const control::ObjectState& state, bool written) {
    if (share.is_lost_from(state)) {
        log::error("store {} has lost all or part of {}", to_hex(share.store), object_path(placement().object));
        share.activity.damaged = true;
        mark_stale(share);
        return;
    }
    share.activity.damaged = false;
    if (!state.exists) return;
    if (written && (state.written_since(share.stamp) || state.length > placement().size)) {
        placement().size = std::max(placement().size, state.length);
        record.mark_written(std::chrono::nanoseconds(state.nanoseconds_since_write));
    }
    if (share.min_length < state.synced_length) record.mark_changed(Urgency::in_cache);
    share.min_length = std::max(share.min_length.value_or(0), state.synced_length);
    share.used_bytes = state.used_bytes;
    share.stamp = state.stamp_is_exact ? state.stamp : std::max(share.stamp, state.stamp);
}

NfsResult<> FileState::resize(const nfs4::fs::Caller& caller, nfs4::fs::OpenFile& placeholder, std::uint64_t size) {
    TRY(fence([](const Share& /*share*/) { return true; }));
    // A store that does not answer is cut like the rest, so what it knows of the size does not matter.
    std::ignore = refresh();
    TRY(save());
    note_writer(caller);
    TRY(placeholder.resize(caller, size));
    if (size < placement().size || any_share(&Share::is_dirty)) cut_shares(size);
    if (std::exchange(placement().size, size) != size) record.mark_changed(Urgency::on_disk);
    TRY(record.save(grants_.has_writers()));
    std::ignore = settle([](const Share& share) { return share.cut.has_value(); });
    if (record.needs_mending()) context.request_mending();
    return {};
}

void FileState::cut_shares(std::uint64_t size) {
    for (Share& share : placement().shares) {
        if (!share.may_have_object() || share.standing == Share::Standing::retired) continue;
        share.cut = std::min(share.cut.value_or(size), size);
        if (share.min_length) share.min_length = std::min(*share.min_length, size);
        share.used_bytes = std::min(share.used_bytes, size);
        share.activity.dirty = share.activity.fence_due = false;
    }
    cut_under_layout_ = grants_.has_writers();
    record.mark_changed(Urgency::on_disk);
}

NfsResult<> FileState::extend_to(std::uint64_t size) {
    if (cut_under_layout_ || size <= placement().size) return {};
    TRY(fence([](const Share& share) { return share.activity.knows_size; }));
    placement().size = std::max(placement().size, size);
    record.mark_written({});
    record.mark_changed(Urgency::on_disk);
    return save();
}

NfsResult<> FileState::tidy(bool patient) {
    const bool has_writers = grants_.has_writers();
    if (!has_writers || any_share([](const Share& share) { return share.activity.fence_due; })) {
        std::ignore = refresh();
    }
    // A writer may hold its layout for days, and the loss of an object that nobody knows of would pass for a hole.
    const auto is_due = [&, due = context.self.clock.now() - quiet_after](const Share& share) {
        return can_learn_of_object(share) && share.activity.admitted_at <= due;
    };
    if (any_share(is_due)) std::ignore = settle(is_due);
    TRY(save());
    if (patient && has_recent_writer()) return {};
    if (!has_writers && record.is_journalled_as_writing()) {
        const auto is_unsynced = [](const Share& share) { return share.activity.unsynced; };
        if (any_share(is_unsynced)) std::ignore = settle(is_unsynced, true);
        if (is_quiet() && (!any_share(is_unsynced) || placement().current_count() < 2)) record.set_writing(false);
    }
    if (record.is_saved() && record.has_surplus_in_journal()) TRY(record.trim_journal());
    return {};
}

}  // namespace sluice::pnfs::metadata
