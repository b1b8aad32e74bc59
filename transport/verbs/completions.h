#pragma once

#include <tsl/robin_map.h>

#include <vector>

#include "transport/rdma/queue_pair.h"
#include "transport/verbs/device.h"

namespace sluice::verbs {

/// The completion queues of one thread on one device. Queue pairs share them, and each reserves room for every request
/// that it can post, since an error completes them all. More queues are made as they fill.
class Completions {
public:
    /// Soft-RoCE's limit.
    static constexpr std::uint32_t max_entries = 32767;

    /// Names a queue pair and is never used again, so completions that outlive theirs are recognised.
    enum class Serial : std::uint32_t {};

    struct Reservation {
        Serial serial{};
        ibv_cq* queue = nullptr;
        std::uint32_t entries = 0;
    };

    [[nodiscard]] static Result<std::unique_ptr<Completions>> open(std::shared_ptr<Device> device,
                                                                   std::uint32_t entries = max_entries);
    Completions(std::shared_ptr<Device> device, CompletionChannel channel, std::uint32_t entries);

    [[nodiscard]] const Device& device() const { return *device_; }
    [[nodiscard]] std::uint32_t entries_per_queue() const { return entries_; }
    [[nodiscard]] Result<Reservation> reserve(Serial serial, std::uint32_t entries);
    void route(Serial serial, rdma::QueuePair::Events& events) { routes_[serial] = &events; }
    /// After the queue pair has been destroyed.
    void release(const Reservation& reservation);

    [[nodiscard]] static std::uint64_t receive_id(Serial serial);
    [[nodiscard]] static std::uint64_t send_id(Serial serial, rdma::Ticket ticket);

    /// Delivers completions. Returns whether there were any.
    bool poll();
    void report_disconnect(Serial serial);
    /// Makes fd() readable at the next completion. Poll once more before sleeping.
    void arm();
    [[nodiscard]] int fd() const { return channel_->fd; }
    /// When fd() is readable.
    void take_notification();

private:
    struct Queue {
        Cq cq;
        std::uint32_t reserved = 0;
        /// Reserved by queue pairs that are gone, whose completions may still be in the queue.
        std::uint32_t abandoned = 0;
        bool armed = false;
    };

    bool poll(Queue& queue);
    void deliver(const ibv_wc& completion);
    [[nodiscard]] Queue& queue_of(const ibv_cq* cq);

    std::shared_ptr<Device> device_;
    CompletionChannel channel_;
    const std::uint32_t entries_;
    std::vector<Queue> queues_;
    tsl::robin_map<Serial, rdma::QueuePair::Events*> routes_;
};

}  // namespace sluice::verbs
