#pragma once

#include "nfs4/ops/compound.h"

namespace sluice::nfs4::ops {

/// Runs a COMPOUND's operations in order and builds its reply (RFC 8881 16.2). It can stop between any two of them, to
/// move to a worker or to wait for a recall, and goes on from there when it is called again.
class CompoundLoop final : public rpc::Attachment {
public:
    rpc::Outcome serve(Shared& server, rpc::Call& call, Blocking blocking);

private:
    /// Returns false if the header cannot be read.
    bool begin(Shared& server, rpc::Call& call);
    /// Runs one operation and appends its result, unless the status asks for another try.
    Status step();
    Status execute(Op op);
    [[nodiscard]] Status check_size(std::size_t spare) const;
    /// What to do about an operation that must wait: would_block, must_wait, DELAY, or ok to try again at once.
    Status settle_wait();
    rpc::Outcome park();
    rpc::Outcome finish(Status status);

    std::optional<Compound> compound_;
    std::size_t status_at_ = 0;
    std::size_t count_at_ = 0;
    bool parked_ = false;
};

}  // namespace sluice::nfs4::ops
