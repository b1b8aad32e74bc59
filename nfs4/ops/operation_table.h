#pragma once

#include "nfs4/ops/compound.h"

namespace sluice::nfs4::ops {

/// How the COMPOUND loop treats one operation.
struct Operation {
    /// Where it starts. One that starts on the reactor moves to a worker if it finds that it must.
    enum class Thread {
        reactor,
        worker_briefly,
        worker,
        /// Briefly, unless there is a disk to sync.
        worker_to_sync,
    };

    /// Decodes the arguments, calls the handler and encodes the result.
    Status (*run)(Compound&) = [](Compound&) { return Status::notsupp; };
    Thread thread = Thread::reactor;
    /// It may be a COMPOUND's only operation, with no SEQUENCE (RFC 8881 18.46.3).
    bool sessionless = false;
    /// For worker_to_sync.
    bool (*may_sync)(xdr::Decoder arguments) = [](xdr::Decoder) { return true; };
};

/// Null for a number that is no operation of this minor version.
[[nodiscard]] const Operation* find_operation(Op op, std::uint32_t minor_version);

}  // namespace sluice::nfs4::ops
