#pragma once

#include "nfs4/ops/copy_jobs.h"
#include "nfs4/ops/parking.h"
#include "nfs4/ops/server.h"
#include "nfs4/state/registry.h"

namespace sluice::nfs4::ops {

/// What all COMPOUNDs of one server have in common.
struct Shared : Server::Parts {
    explicit Shared(const Server::Parts& parts)
        : Parts(parts), state(stable, clock, lease), parking(clock), copies(workers, exports, clock, lease) {}

    [[nodiscard]] Verifier write_verifier() const { return std::bit_cast<Verifier>(exports.write_verifier()); }

    state::Registry state;
    Statistics statistics;
    Parking parking;
    CopyJobs copies;
    Instant next_sweep;
};

}  // namespace sluice::nfs4::ops
