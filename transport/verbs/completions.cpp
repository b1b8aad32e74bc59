#include "transport/verbs/completions.h"

#include <fcntl.h>

namespace sluice::verbs {
namespace {

/// Completions from one queue in one turn, which bounds how long other work waits.
constexpr int poll_batch = 64;
constexpr unsigned serial_shift = 32;

rdma::Failure failure_of(ibv_wc_status status) {
    switch (status) {
        case IBV_WC_WR_FLUSH_ERR: return rdma::Failure::flushed;
        case IBV_WC_RNR_RETRY_EXC_ERR: return rdma::Failure::receiver_not_ready;
        case IBV_WC_RETRY_EXC_ERR: return rdma::Failure::retries_exceeded;
        case IBV_WC_REM_ACCESS_ERR: return rdma::Failure::remote_access;
        case IBV_WC_REM_INV_REQ_ERR: return rdma::Failure::remote_invalid_request;
        case IBV_WC_REM_OP_ERR: return rdma::Failure::remote_operation;
        case IBV_WC_LOC_LEN_ERR: return rdma::Failure::local_length;
        case IBV_WC_LOC_QP_OP_ERR: return rdma::Failure::local_operation;
        case IBV_WC_LOC_PROT_ERR: return rdma::Failure::local_protection;
        default: return rdma::Failure::other;
    }
}

}  // namespace

Result<std::unique_ptr<Completions>> Completions::open(std::shared_ptr<Device> device, std::uint32_t entries) {
    TRY_LET(channel, own<CompletionChannel>(ibv_create_comp_channel(device->context())));
    TRY(check_call(fcntl(channel->fd, F_SETFL, O_NONBLOCK)));
    return std::make_unique<Completions>(std::move(device), std::move(channel), entries);
}

Completions::Completions(std::shared_ptr<Device> device, CompletionChannel channel, std::uint32_t entries)
    : device_(std::move(device)),
      channel_(std::move(channel)),
      entries_(std::min<std::uint32_t>(entries, device_->limits().max_cqe)) {}

Result<Completions::Reservation> Completions::reserve(Serial serial, std::uint32_t entries) {
    auto queue = std::ranges::find_if(queues_, [&](const Queue& each) { return each.reserved + entries <= entries_; });
    if (queue == queues_.end()) {
        ibv_context* context = device_->context();
        const int vector = static_cast<int>(static_cast<std::uint32_t>(serial) % context->num_comp_vectors);
        TRY_LET(cq, own<Cq>(ibv_create_cq(context, static_cast<int>(entries_), nullptr, channel_.get(), vector)));
        queue = queues_.insert(queue, {std::move(cq)});
    }
    queue->reserved += entries;
    return Reservation{serial, queue->cq.get(), entries};
}

void Completions::release(const Reservation& reservation) {
    routes_.erase(reservation.serial);
    Queue& queue = queue_of(reservation.queue);
    queue.abandoned += reservation.entries;
    if (queue.abandoned == queue.reserved && queues_.size() > 1) {
        queues_.erase(queues_.begin() + (&queue - queues_.data()));
    }
}

std::uint64_t Completions::receive_id(Serial serial) {
    return send_id(serial, {});
}

std::uint64_t Completions::send_id(Serial serial, rdma::Ticket ticket) {
    return static_cast<std::uint64_t>(serial) << serial_shift | static_cast<std::uint32_t>(ticket);
}

bool Completions::poll() {
    bool found = false;
    for (Queue& queue : queues_) found = poll(queue) || found;
    return found;
}

bool Completions::poll(Queue& queue) {
    std::array<ibv_wc, poll_batch> batch;
    const int count = ibv_poll_cq(queue.cq.get(), poll_batch, batch.data());
    if (count < poll_batch) queue.reserved -= std::exchange(queue.abandoned, 0);
    for (int index = 0; index < count; ++index) deliver(batch[index]);
    return count > 0;
}

void Completions::deliver(const ibv_wc& completion) {
    const auto route = routes_.find(static_cast<Serial>(completion.wr_id >> serial_shift));
    if (route == routes_.end()) return;
    rdma::QueuePair::Events& events = *route->second;
    if (completion.status != IBV_WC_SUCCESS) {
        events.on_failed(failure_of(completion.status));
    } else if (completion.opcode == IBV_WC_RECV) {
        events.on_received(completion.byte_len);
    } else if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
        events.on_received(0);  // it used up a Receive, and wrote nothing into it
    } else {
        events.on_completed(static_cast<rdma::Ticket>(completion.wr_id));
    }
}

void Completions::report_disconnect(Serial serial) {
    if (const auto route = routes_.find(serial); route != routes_.end()) route->second->on_disconnected();
}

void Completions::arm() {
    for (Queue& queue : queues_) queue.armed = queue.armed || ibv_req_notify_cq(queue.cq.get(), 0) == 0;
}

void Completions::take_notification() {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(channel_.get(), &cq, &context) != 0) return;
    ibv_ack_cq_events(cq, 1);
    queue_of(cq).armed = false;
}

Completions::Queue& Completions::queue_of(const ibv_cq* cq) {
    return *std::ranges::find(queues_, cq, [](const Queue& queue) { return queue.cq.get(); });
}

}  // namespace sluice::verbs
