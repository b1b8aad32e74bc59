#pragma once

#include <chrono>
#include <memory>

#include "base/address.h"
#include "transport/rdma/requester.h"

namespace sluice::verbs {

/// Connects to an RPC-over-RDMA server. Fails with no_such_device if no RDMA device reaches it.
[[nodiscard]] Result<std::unique_ptr<rpc::Requester>> connect(
    const Address& server, std::chrono::milliseconds timeout = std::chrono::seconds(10));

/// The connection beneath a requester, for a caller that speaks the protocol itself.
[[nodiscard]] Result<std::unique_ptr<rdma::Link>> open_link(const Address& server, std::chrono::milliseconds timeout);

}  // namespace sluice::verbs
