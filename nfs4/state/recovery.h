#pragma once

#include <set>

#include "nfs4/state/client.h"
#include "nfs4/state/stable_store.h"

namespace sluice::nfs4::state {

/// The grace period, and the record of who may reclaim after the next restart (RFC 8881 8.4.2, 8.4.3).
///
/// A client is recorded before it gets state, and struck off before anyone else can get what it lost. Calls block
/// unless they say otherwise.
class Recovery {
public:
    Recovery(StableStore& store, const Clock& clock, std::chrono::seconds lease);

    /// Never blocks.
    [[nodiscard]] bool in_grace() const { return in_grace_; }
    /// Whether the client may get state that it did not have before. Never blocks.
    [[nodiscard]] NfsResult<> allows_new_state(const Client& client) const;
    /// A reclaim that is let in keeps the grace period going for a moment, up to one more lease in all.
    [[nodiscard]] NfsResult<> admit_reclaim(const Client& client);

    /// Call it during the client's own call, before granting state.
    NfsResult<> record(Client& client);
    NfsResult<> complete_reclaim(Client& client);
    /// These clients are about to lose state.
    Result<> strike_off(const std::vector<ClientRef>& clients);
    /// Strikes off those that have held nothing for `idle`, so that a restart need not wait for them, and records
    /// again those that have acknowledged a loss.
    void review(const std::vector<ClientRef>& clients, Duration idle);
    /// Ends the grace period if its time is up.
    void tick();

private:
    void end_grace_if_due();
    Result<> forget(const std::vector<ClientRef>& clients);

    StableStore& store_;
    const Clock& clock_;
    const std::chrono::seconds lease_;
    const Instant grace_due_;
    std::atomic<bool> in_grace_;

    /// Orders changes to the store, so it is held over them. No call on a reactor takes it.
    std::mutex mutex_;
    std::set<std::string> awaited_;
    Instant last_reclaim_;
};

}  // namespace sluice::nfs4::state
