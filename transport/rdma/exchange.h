#pragma once

#include "transport/rdma/queue_pair.h"
#include "transport/rpc/served_call.h"

namespace sluice::rdma {

/// A call and its reply, or one callback, from its arrival until the device has finished with its memory.
struct Exchange final : rpc::ServedCall {
    using ServedCall::ServedCall;

    /// What its next, or latest, work requests do.
    enum class Step { pull, reply, callback };

    Step step{};
    /// The call's, until it becomes the reply's.
    Header transport;
    /// The Receive that brought the call, and the part of it after the header.
    LocalMemory received;
    Bytes inline_bytes;
    /// The size of the call once its Read chunks are in.
    std::size_t assembled_bytes = 0;
    /// What it holds of the pool beyond the small buffer that every exchange has.
    std::size_t bulk_bytes = 0;
    Ticket last_request{};
};

}  // namespace sluice::rdma
