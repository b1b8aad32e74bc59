#pragma once

#include "nfs4/state/client_table.h"
#include "nfs4/state/file.h"
#include "nfs4/state/recovery.h"

namespace sluice::nfs4::state {

/// All state, and what happens to it as time passes. Its own calls block.
class Registry {
public:
    Registry(StableStore& store, const Clock& clock, std::chrono::seconds lease);
    /// Lets go of everything, but leaves the clients their right to reclaim.
    ~Registry();

    /// Ends these clients with their sessions and state. If that cannot be recorded, the state stays until it can.
    Result<> discard(const std::vector<ClientRef>& doomed);
    /// Call it a few times a second, from one thread.
    void tick();
    /// Before a shutdown: the next start waits only for clients that hold state.
    void settle();

    FileTable files;
    ClientTable clients;
    Recovery recovery;

private:
    void follow_up_recalls();
    void review_leases(const std::vector<ClientRef>& all);
    [[nodiscard]] Duration patience_with(const Client& client) const;

    Instant next_review_;
    /// Held over a whole discard, so that a second caller returns only when the state is really gone.
    std::mutex discard_mutex_;
    std::vector<ClientRef> unfinished_discards_;
};

}  // namespace sluice::nfs4::state
