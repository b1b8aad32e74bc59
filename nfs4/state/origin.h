#pragma once

#include <memory>
#include <vector>

#include "nfs4/callback/callback_queue.h"
#include "nfs4/state/signal.h"

namespace sluice::nfs4::state {

class Client;
using ClientRef = std::shared_ptr<Client>;

/// The call that asks for something of the state. If the answer is Status::must_wait, this says for what.
struct Origin {
    ClientRef client;
    callback::ReferringCall call;
    /// The call has waited as long as it may.
    bool out_of_time = false;

    /// Clients in the way whose leases have run out. Discard them and ask again.
    std::vector<ClientRef> expired_rivals;
    /// Otherwise, ask again when this is raised.
    std::shared_ptr<Signal> signal;
    std::uint64_t signal_count = 0;

    /// `owner` keeps `awaited` alive.
    [[nodiscard]] auto wait_for(const std::shared_ptr<void>& owner, Signal& awaited) {
        signal = {owner, &awaited};
        signal_count = awaited.count();
        return fail(Error(Status::must_wait));
    }
};

}  // namespace sluice::nfs4::state
