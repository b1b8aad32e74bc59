#pragma once

#include <functional>

#include "tests/fabric/fabric.h"
#include "transport/rdma/lane.h"
#include "transport/rdma/requester.h"

namespace sluice::test {

/// Serves an rpc::Server over a Fabric, and turns its first and only reactor on the caller's thread. Destroy the
/// clients' ends and call rpc::Server::drain() before destroying this.
class FabricListener {
public:
    /// The client's side of a connection, for a test that posts its own work requests.
    struct Client {
        std::unique_ptr<Fabric::End> end;
        std::shared_ptr<Fabric::Memory> memory;
        /// The server's side. Null if it refused.
        std::shared_ptr<rpc::Connection> served;
    };

    /// What Linux 6.12 announces and allocates.
    static constexpr rdma::PrivateData linux_offer{4096, 4096, true};
    static constexpr rdma::QueueDepths linux_depths{1024, 128 + 32 + 7 + 1};

    FabricListener(Fabric& fabric, rpc::Server& server, const config::Rdma& settings, rdma::MemoryLimits limits = {});

    /// An empty `offer` sends no private data.
    [[nodiscard]] Client connect(std::optional<rdma::PrivateData> offer = linux_offer,
                                 rdma::QueueDepths depths = linux_depths);
    /// The product's own requester. Its poll() steps the fabric.
    [[nodiscard]] std::unique_ptr<rpc::Requester> connect_requester();

    /// A random number of the fabric's steps, then a turn of the reactor. Returns whether anything happened.
    bool step();
    /// Steps until nothing happens. It does not wait for workers.
    void settle();
    /// Steps until `done`, and waits for workers. Returns false if nothing happened for `patience` of real time.
    [[nodiscard]] bool run_until(const std::function<bool()>& done,
                                 std::chrono::milliseconds patience = std::chrono::seconds(10));

    [[nodiscard]] rdma::Lane& lane() { return *lane_; }

    /// For the server's next queue pairs.
    std::uint32_t copied_bytes = Fabric::max_copied_bytes;
    /// If false, the scheduler takes them for connections that need no Receive budget.
    bool admit_as_rdma = true;

private:
    Fabric& fabric_;
    rpc::Server& server_;
    std::shared_ptr<Fabric::Memory> memory_;
    std::shared_ptr<rdma::Lane> lane_;
};

}  // namespace sluice::test
