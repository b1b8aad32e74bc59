#include "nfs4/state/locks.h"

#include <boost/icl/interval_map.hpp>

#include "nfs4/state/limits.h"

namespace sluice::nfs4::state {

using Interval = boost::icl::right_open_interval<std::uint64_t>;

struct Lock::Ranges : boost::icl::interval_map<std::uint64_t, LockMode, boost::icl::partial_absorber, std::less,
                                               boost::icl::inplace_identity, boost::icl::inter_section, Interval> {};

namespace {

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
void notify_waiters_for(const Lock& lock) {
    std::erase_if(lock.file->lock_waiters, [&](const LockWaiter& waiter) {
        return waiter.obstacle && waiter.obstacle->lock().get() == &lock && try_notify(*lock.file, waiter);
    });
}

void set_range(Lock& lock, const LockRange& range) {
    lock.client->locked_ranges -= lock.ranges->iterative_size();
    lock.ranges->erase(interval_of(range));
    if (range.mode != LockMode::none) lock.ranges->insert({interval_of(range), range.mode});
    lock.client->locked_ranges += lock.ranges->iterative_size();
}

/// Gives up the owner's part of `interval`, and frees in the kernel what no other owner holds.
void release(Lock& lock, const Interval& interval) {
    Lock::Ranges freed;
    const auto [first, last] = lock.ranges->equal_range(interval);
    for (auto held = first; held != last; ++held) freed.insert({held->first & interval, held->second});
    set_range(lock, range_of(interval, LockMode::none));

    for (const auto& other : lock.file->locks) {
        const auto [begin, end] = other->ranges->equal_range(interval);
        for (auto held = begin; held != end; ++held) freed.erase(held->first);
    }
    for (const auto& entry : freed) std::ignore = lock.node->set_lock(range_of(entry.first, LockMode::none));
    notify_waiters_for(lock);
}

void end_lock(Lock& lock) {
    release(lock, {0, UINT64_MAX});
    lock.open = nullptr;
    lock.client->drop(lock);
    lock.file->unlist(lock.file->locks, lock);
}

std::shared_ptr<Lock> find_lock(const File& file, const State& basis, std::string_view owner) {
    const auto found = std::ranges::find_if(
        file.locks, [&](const auto& lock) { return lock->client == basis.client && lock->owner == owner; });
    return found == file.locks.end() ? nullptr : *found;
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

    std::shared_ptr<Lock> lock = find_lock(file, basis, owner);
    const bool fresh = !lock;
    if (fresh) {
        TRY(File::require_room(file.locks, origin));
        TRY_LET(issued, file.issue<Lock>(origin, basis.node));
        lock = file.locks.emplace_back(issued);
        lock->owner = owner;
    }
    forget_waiter(file, origin.client, owner);
    const auto clear = check_conflicts(file, owner, request.range, origin, conflict,
                                       [&] { return basis.node->set_lock(request.range); });
    if (!clear) {
        if (fresh) end_lock(*lock);
        if (request.waits && clear.error() == Status::denied) add_waiter(basis, owner, request.range, conflict);
        return fail(clear.error());
    }
    lock->open = &open;
    set_range(*lock, request.range);
    if (request.range.mode == LockMode::read) notify_waiters_for(*lock);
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
    release(*this, interval_of(range));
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
    for (const auto& lock : std::vector(open.file->locks)) {
        if (lock->open == &open) end_lock(*lock);
    }
}

void notify_lock_waiters(FileTable& files) {
    for (const FileRef& file : files.take_awaited()) {
        const std::lock_guard guard(file->mutex);
        std::erase_if(file->lock_waiters, [&](const LockWaiter& waiter) { return try_notify(*file, waiter); });
        if (!file->lock_waiters.empty()) files.note_awaited(*file);
    }
}

}  // namespace sluice::nfs4::state
