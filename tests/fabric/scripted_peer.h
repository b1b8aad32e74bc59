#pragma once

#include <deque>
#include <vector>

#include "transport/rdma/queue_pair.h"

namespace sluice::test {

using Message = std::vector<std::byte>;

/// `header` and then `payload`.
[[nodiscard]] Message framed(const rdma::Header& header, Bytes payload = {});

/// Sends whatever bytes it is given over a queue pair, real or not, and collects what comes back. Destroy the queue
/// pair before this.
class ScriptedPeer final : private rdma::QueuePair::Events {
public:
    ScriptedPeer(rdma::QueuePair& queue_pair, BufferPool::Registrar& memory, std::size_t receives,
                 std::size_t receive_bytes);

    void send(Bytes message);

    std::deque<Message> inbox;
    /// The connection has failed, or the server has closed it.
    bool lost = false;

private:
    void post(Buffer buffer);
    void on_received(std::size_t size) override;
    void on_completed(rdma::Ticket /*ticket*/) override { sending_.pop_front(); }
    void on_failed(rdma::Failure /*failure*/) override { lost = true; }
    void on_disconnected() override { lost = true; }

    rdma::QueuePair& queue_pair_;
    const std::size_t receive_bytes_;
    BufferPool pool_;
    std::deque<Buffer> receiving_;
    std::deque<Buffer> sending_;
};

}  // namespace sluice::test
