#include "nfs4/state/recovery.h"

#include "base/log.h"

namespace sluice::nfs4::state {
namespace {

/// The longest pause between the calls of a client that is still reclaiming.
constexpr std::chrono::seconds reclaim_pause{2};

}  // namespace

Recovery::Recovery(StableStore& store, const Clock& clock, std::chrono::seconds lease)
    : store_(store),
      clock_(clock),
      lease_(lease),
      grace_due_(clock.now() + std::max(lease, store.previous_lease())),
      in_grace_(!store.reclaimers().empty()),
      awaited_(store.reclaimers().begin(), store.reclaimers().end()) {
    // Until grace ends, some clients may still go by the old lease and others by the new.
    const auto longest = in_grace_ ? std::max(lease, store.previous_lease()) : lease;
    if (!store_.set_lease(longest)) throw std::runtime_error("the state directory cannot be written");
    if (in_grace_) log::info("waiting up to {} s for {} client(s) to reclaim state", longest.count(), awaited_.size());
}

NfsResult<> Recovery::allows_new_state(const Client& client) const {
    if (in_grace_ || !client.reclaim_complete) return fail(Status::grace);
    return {};
}

NfsResult<> Recovery::admit_reclaim(const Client& client) {
    const std::lock_guard lock(mutex_);
    if (client.reclaim_complete || !awaited_.contains(client.profile.owner)) return fail(Status::no_grace);
    last_reclaim_ = clock_.now();
    return {};
}

NfsResult<> Recovery::record(Client& client) {
    if (client.recorded || client.has_revoked_state()) return {};
    const std::lock_guard lock(mutex_);
    if (client.discarded()) return fail(Status::expired);
    TRY(store_.remember(client.profile.owner));
    client.recorded = true;
    return {};
}

NfsResult<> Recovery::complete_reclaim(Client& client) {
    if (client.reclaim_complete.exchange(true)) return fail(Status::complete_already);
    if (in_grace_ || client.recorded) {
        const std::lock_guard lock(mutex_);
        // One that outlasted the grace period was struck off with whatever it had reclaimed by then.
        client.recorded = awaited_.erase(client.profile.owner) > 0;
        end_grace_if_due();
    }
    return client.has_state() ? record(client) : NfsResult<>();
}

Result<> Recovery::forget(const std::vector<ClientRef>& clients) {
    std::vector<std::string> owners;
    owners.reserve(clients.size());
    for (const ClientRef& client : clients) owners.push_back(client->profile.owner);
    const Result<> forgotten = store_.forget(owners);
    for (const ClientRef& client : clients) client->recorded = !forgotten;
    return forgotten;
}

Result<> Recovery::strike_off(const std::vector<ClientRef>& clients) {
    const std::lock_guard lock(mutex_);
    std::vector<ClientRef> listed;
    for (const ClientRef& client : clients) {
        const bool was_awaited = client->confirmed && awaited_.erase(client->profile.owner) > 0;
        if (was_awaited || client->recorded) listed.push_back(client);
    }
    return forget(listed);
}

void Recovery::review(const std::vector<ClientRef>& clients, Duration idle) {
    for (const ClientRef& client : clients) {
        if (client->reclaim_complete && client->has_state()) std::ignore = record(*client);
    }
    const std::lock_guard lock(mutex_);
    std::vector<ClientRef> idlers;
    for (const ClientRef& client : clients) {
        if (!client->recorded || client->has_state() || clock_.now() - client->last_held_state.load() < idle) continue;
        // Cleared first: a call that begins now waits in record(), and one that began earlier is seen here.
        client->recorded = false;
        if (client->in_call() || client->has_state()) {
            client->recorded = true;
        } else {
            idlers.push_back(client);
        }
    }
    std::ignore = forget(idlers);
}

void Recovery::tick() {
    if (!in_grace_) return;
    const std::lock_guard lock(mutex_);
    end_grace_if_due();
}

void Recovery::end_grace_if_due() {
    const Instant ends = std::clamp(last_reclaim_ + reclaim_pause, grace_due_, grace_due_ + lease_);
    if (!in_grace_ || (!awaited_.empty() && clock_.now() < ends)) return;
    if (!store_.forget({awaited_.begin(), awaited_.end()}) || !store_.set_lease(lease_)) return;
    log::info("the grace period is over; {} client(s) did not come back", awaited_.size());
    awaited_.clear();
    in_grace_ = false;
}

}  // namespace sluice::nfs4::state
