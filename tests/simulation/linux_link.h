#pragma once

#include <deque>

#include "tests/fabric/fabric_listener.h"

namespace sluice::simulation {

/// One RDMA connection of the Linux 6.12 client. It posts 8 Receives when it connects, and more only at the end of
/// handling a forward reply, after that reply has opened the window. Each of those steps is a separate move.
class LinuxLink final : private rdma::QueuePair::Events {
public:
    struct Message {
        bool is_callback = false;
        std::vector<std::byte> rpc;
    };

    /// Only the first connection of a mount has a callback service, and with it the spare Receives.
    LinuxLink(test::FabricListener& listener, bool serves_callbacks);

    [[nodiscard]] bool is_broken() const { return broken_; }
    [[nodiscard]] bool has_credit() const { return calls_in_flight_ < window_; }
    void send_call(Bytes rpc);
    /// Needs a free forward credit, as a call does.
    void send_callback_reply(Bytes rpc, std::uint32_t grant);

    [[nodiscard]] bool handler_has_work() const { return refill_is_due_ || !completions_.empty(); }
    /// One move of the completion handler: the refill, or else the next message.
    std::optional<Message> run_handler();

private:
    static constexpr std::size_t buffer_bytes = 1024;
    static constexpr std::size_t receive_buffers = test::FabricListener::linux_depths.receives;

    void on_received(std::size_t size) override;
    void on_completed(rdma::Ticket /*ticket*/) override {}
    void on_failed(rdma::Failure /*failure*/) override { broken_ = true; }
    void on_disconnected() override { broken_ = true; }

    void refill(std::size_t needed);
    [[nodiscard]] MutableBytes receive_buffer(std::size_t index);
    void send(Bytes rpc, std::uint32_t credits);

    std::vector<std::byte> memory_{receive_buffers * buffer_bytes};
    test::FabricListener::Client client_;
    std::uint32_t key_;
    const std::uint32_t spare_receives_;
    std::size_t posted_ = 0;
    std::size_t handled_ = 0;
    std::deque<std::size_t> completions_;
    bool refill_is_due_ = false;
    std::uint32_t window_ = 1;
    std::uint32_t calls_in_flight_ = 0;
    bool broken_ = false;
};

}  // namespace sluice::simulation
