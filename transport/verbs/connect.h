#pragma once

#include <chrono>
#include <memory>

#include "base/address.h"
#include "transport/rpc/requester.h"

namespace sluice::verbs {

/// Connects to an RPC-over-RDMA server. Fails with no_such_device if no RDMA device reaches it.
[[nodiscard]] Result<std::unique_ptr<rpc::Requester>> connect(
    const Address& server, std::chrono::milliseconds timeout = std::chrono::seconds(10));

}  // namespace sluice::verbs
