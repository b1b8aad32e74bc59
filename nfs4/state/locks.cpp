#include "nfs4/state/locks.h"

#include <boost/icl/interval_map.hpp>

#include "nfs4/state/limits.h"

namespace sluice::nfs4::state {

using Interval = boost::icl::right_open_interval<std::uint64_t>;

struct Lock::Ranges : boost::icl::interval_map<std::uint64_t, LockMode, boost::icl::partial_absorber, std::less,
                                               boost::icl::inplace_identity, boost::icl::inter_section, Interval> {};

namespace {

using Locks = std::vector<std::shared_ptr<Lock>>;

// Linux asks again every 30 s, which renews its place.
constexpr std::chrono::seconds waiter_patience{60};

// The last byte of a range is below 2^64 - 1, so this cannot wrap.
Interval interval_of(const LockRange& range) {
    return {range.first, range.last + 1};
}

LockRange range_of(const Interval& interval, LockMode mode) {
    return {interval.lower(), interval.upper() - 1, mode};
}

/// The first of the ranges of `lock` that forbids `range`.
std::optional<LockRange> forbidding(const Lock& lock, const LockRange& range) {
    const auto [first, last] = lock.ranges->equal_range(interval_of(range));
    const auto held = std::find_if(first, last, [&](const auto& entry) {
        return entry.second == LockMode::write || range.mode == LockMode::write;
    });
    return held == last ? std::nullopt : std::optional(range_of(held->first, held->second));
}

/// The first lock of another owner that forbids `range`. Those of expired clients only go into `expired`.
std::optional<LockConflict> find_conflict(const File& file, const Client& client, std::string_view owner,
                                          const LockRange& range, std::vector<ClientRef>& expired) {
    for (const auto& lock : file.locks) {
        if (lock->client.get() == &client && lock->owner == owner) continue;
        const std::optional<LockRange> held = forbidding(*lock, range);
        if (!held) continue;
        if (!lock->client->expired()) return LockConflict{*held, lock->client->profile.id, lock->owner, lock};
        expired.push_back(lock->client);
    }
    return std::nullopt;
}

/// Asks the clients' locks and then, through `ask_kernel`, the local processes'.
NfsResult<> check_conflicts(const File& file, std::string_view owner, const LockRange& range, Origin& origin,
                            LockConflict& conflict, auto ask_kernel) {
    if (auto found = find_conflict(file, *origin.client, owner, range, origin.expired_rivals)) {
        conflict = std::move(*found);
        return fail(Status::denied);
    }
    if (!origin.expired_rivals.empty()) return fail(Status::must_wait);
    TRY_LET(local, ask_kernel());
    if (!local) return {};
    conflict = {.range = *local};
    return fail(Status::denied);
}

void forget_waiter(File& file, const ClientRef& client, std::string_view owner) {
    std::erase_if(file.lock_waiters,
                  [&](const LockWaiter& waiter) { return waiter.owner == owner && waiter.client.lock() == client; });
}

void add_waiter(State& basis, std::string_view owner, const LockRange& range, const LockConflict& conflict) {
    File& file = *basis.file;
    if (file.lock_waiters.size() >= limits::lock_waiters_per_file) return;
    file.lock_waiters.push_back({basis.client, std::string(owner), basis.node, range, conflict.holder,
                                 file.table.clock.now() + waiter_patience});
    file.table.note_awaited(file);
}

/// Only the lock that denied it is looked at, or each unlock would cost waiters times owners. If another is in the way
/// too, the waiter meets that one when it asks again.
bool is_obstructed(const LockWaiter& waiter) {
    if (!waiter.obstacle) return waiter.node->test_lock(waiter.range).value_or(std::nullopt).has_value();
    const std::shared_ptr<Lock> lock = waiter.obstacle->lock();
    return lock && forbidding(*lock, waiter.range) && !lock->client->expired();
}

/// Returns whether the waiter is done with.
bool try_notify(const File& file, const LockWaiter& waiter) {
    const ClientRef client = waiter.client.lock();
    if (!client || file.table.clock.now() > waiter.gives_up) return true;
    if (is_obstructed(waiter)) return false;
    const CbNotifyLock notice{waiter.node->handle(), {client->profile.id, waiter.owner}};
    return client->callbacks.submit(callback::Callback::of(notice, callback::Callback::Urgency::notice));
}

/// This runs on reactors, so it leaves out the waiters about whom the kernel must be asked.
void notify_after_release(File& file) {
    std::erase_if(file.lock_waiters,
                  [&](const LockWaiter& waiter) { return waiter.obstacle && try_notify(file, waiter); });
}

void set_range(Lock& lock, const LockRange& range) {
    lock.client->locked_ranges -= lock.ranges->iterative_size();
    lock.ranges->erase(interval_of(range));
    if (range.mode != LockMode::none) lock.ranges->insert({interval_of(range), range.mode});
    lock.client->locked_ranges += lock.ranges->iterative_size();
}

Locks select(const File& file, auto wanted) {
    Locks found;
    std::ranges::copy_if(file.locks, std::back_inserter(found), [&](const auto& lock) { return wanted(*lock); });
    return found;
}

/// An owner has a state under each open that it locks through, but what it does last counts for all (RFC 8881 9.5).
Locks locks_of(const File& file, const ClientRef& client, std::string_view owner) {
    return select(file, [&](const Lock& lock) { return lock.client == client && lock.owner == owner; });
}

/// Takes `interval` from these locks, and frees in the kernel what no other holds.
void release(File& file, const Locks& locks, const Interval& interval) {
    Lock::Ranges freed;
    for (const auto& lock : locks) {
        const auto [first, last] = lock->ranges->equal_range(interval);
        for (auto held = first; held != last; ++held) freed.insert({held->first & interval, held->second});
        set_range(*lock, range_of(interval, LockMode::none));
    }
    if (freed.empty()) return;

    for (const auto& other : file.locks) {
        const auto [first, last] = other->ranges->equal_range(interval);
        for (auto held = first; held != last; ++held) freed.erase(held->first);
    }
    for (const auto& entry : freed) std::ignore = locks.front()->node->set_lock(range_of(entry.first, LockMode::none));
    notify_after_release(file);
}

/// All together, since each release looks at every other lock.
void end_locks(File& file, auto doomed) {
    const Locks locks = select(file, doomed);
    if (locks.empty()) return;
    release(file, locks, {0, UINT64_MAX});
    for (const auto& lock : locks) {
        lock->open = nullptr;
        lock->client->drop(*lock);
    }
    file.unlist_if(file.locks, [](const Lock& lock) { return !lock.live(); });
}

void end_lock(const Lock& doomed) {
    end_locks(*doomed.file, [&](const Lock& lock) { return &lock == &doomed; });
}

}  // namespace

Lock::Lock() : ranges(std::make_unique<Ranges>()) {}
Lock::~Lock() = default;

NfsResult<Stateid> add_lock(State& basis, const LockRequest& request, Origin& origin, LockConflict& conflict) {
    File& file = *basis.file;
    const std::lock_guard guard(file.mutex);
    if (!basis.live()) return fail(Status::bad_stateid);
    const bool by_open = basis.kind == State::Kind::open;
    Open& open = by_open ? static_cast<Open&>(basis) : *static_cast<Lock&>(basis).open;
    const std::string_view owner = by_open ? request.owner : static_cast<Lock&>(basis).owner;
    const std::uint32_t needed = request.range.mode == LockMode::write ? share::write : share::read;
    if ((open.permit.access & needed) == 0) return fail(Status::openmode);
    if (origin.client->locked_ranges >= limits::locked_ranges_per_client) return fail(Status::nospc);

    const Locks owned = locks_of(file, basis.client, owner);
    const auto known = std::ranges::find(owned, &open, &Lock::open);
    const bool fresh = known == owned.end();
    std::shared_ptr<Lock> lock = fresh ? nullptr : *known;
    if (fresh) {
        TRY(File::require_room(file.locks, origin));
        TRY_LET(issued, file.issue<Lock>(origin, basis.node));
        lock = file.locks.emplace_back(issued);
        lock->owner = owner;
        lock->open = &open;
    }
    forget_waiter(file, origin.client, owner);
    const auto clear = check_conflicts(file, owner, request.range, origin, conflict,
                                       [&] { return basis.node->set_lock(request.range); });
    if (!clear) {
        if (fresh) end_lock(*lock);
        if (request.waits && clear.error() == Status::denied) add_waiter(basis, owner, request.range, conflict);
        return fail(clear.error());
    }
    for (const auto& earlier : owned) set_range(*earlier, {request.range.first, request.range.last, LockMode::none});
    set_range(*lock, request.range);
    if (request.range.mode == LockMode::read) notify_after_release(file);
    return fresh ? lock->id() : lock->advance();
}

NfsResult<> test_lock(File& file, fs::Node& node, const LockRequest& request, Origin& origin, LockConflict& conflict) {
    const std::lock_guard guard(file.mutex);
    return check_conflicts(file, request.owner, request.range, origin, conflict,
                           [&] { return node.test_lock(request.range); });
}

NfsResult<Stateid> Lock::unlock(LockRange range) {
    const std::lock_guard guard(file->mutex);
    if (!live()) return fail(Status::bad_stateid);
    // Unlocking the middle of a range splits it, so this too is bounded, though far enough off never to trap a client.
    if (client->locked_ranges >= 2 * limits::locked_ranges_per_client) return fail(Status::nospc);
    release(*file, locks_of(*file, client, owner), interval_of(range));
    return advance();
}

NfsResult<> Lock::free(std::uint32_t sent_seqid) {
    const std::lock_guard guard(file->mutex);
    TRY(check_unchanged(sent_seqid));
    if (!ranges->empty()) return fail(Status::locks_held);
    end_lock(*this);
    return {};
}

void Lock::end(Ending /*ending*/) {
    const std::lock_guard guard(file->mutex);
    if (live()) end_lock(*this);
}

void end_locks_under(const Open& open) {
    end_locks(*open.file, [&](const Lock& lock) { return lock.open == &open; });
}

void notify_lock_waiters(FileTable& files) {
    for (const FileRef& file : files.take_awaited()) {
        const std::lock_guard guard(file->mutex);
        std::erase_if(file->lock_waiters, [&](const LockWaiter& waiter) { return try_notify(*file, waiter); });
        if (!file->lock_waiters.empty()) files.note_awaited(*file);
    }
}

}  // namespace sluice::nfs4::state
