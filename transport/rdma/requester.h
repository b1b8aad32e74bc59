#pragma once

#include <memory>

#include "transport/rdma/private_data.h"
#include "transport/rdma/queue_pair.h"
#include "transport/rpc/requester.h"

namespace sluice::rdma {

/// The active end of an established connection, for a thread that has no reactor. As a registrar it opens memory to the
/// server's RDMA Reads and Writes.
class Link : public BufferPool::Registrar {
public:
    [[nodiscard]] virtual QueuePair& queue_pair() = 0;
    /// Destroys the queue pair.
    virtual void disconnect() = 0;
    [[nodiscard]] virtual Bytes server_private_data() const = 0;
    [[nodiscard]] virtual RemoteKey remote_key(std::uint32_t local_key) const = 0;
    /// Delivers the queue pair's events, waiting for the first. Returns false if none came in time.
    virtual bool wait(std::chrono::milliseconds timeout) = 0;
};

/// What a requester announces. Its memory is registered once, not for each call, so nothing may be invalidated; that
/// also means that it trusts the server with all its buffers.
inline constexpr PrivateData requester_offer{max_inline_bytes, max_inline_bytes, false};
inline constexpr QueueDepths requester_depths{255, 511};

[[nodiscard]] std::unique_ptr<rpc::Requester> make_requester(std::unique_ptr<Link> link);

}  // namespace sluice::rdma
