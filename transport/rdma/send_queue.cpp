#include "transport/rdma/send_queue.h"

#include <cassert>

namespace sluice::rdma {

SendQueue::SendQueue(QueuePair& queue_pair)
    : queue_pair_(queue_pair), copied_bytes_(queue_pair.capabilities().copied_bytes) {}

bool SendQueue::send(LocalMemory message, std::optional<RemoteKey> invalidate) {
    const bool copied = message.size() <= copied_bytes_;
    add({.opcode = invalidate ? Opcode::send_with_invalidate : Opcode::send,
         .local = message,
         .remote_key = invalidate.value_or(RemoteKey{}),
         .copied = copied});
    return copied;
}

void SendQueue::transfer(Opcode opcode, LocalMemory local, const Chunk& chunk, std::uint64_t start) {
    for (const Segment& segment : chunk) {
        const std::uint64_t skipped = std::min<std::uint64_t>(start, segment.length);
        const std::size_t size = std::min<std::size_t>(local.size(), segment.length - skipped);
        start -= skipped;
        if (size == 0) continue;
        add({opcode, local.part(0, size), segment.key, segment.offset + skipped});
        local = local.part(size);
    }
    assert(local.size() == 0);
}

void SendQueue::probe() {
    add({.opcode = Opcode::write});
    signal_last();
}

void SendQueue::signal_last() {
    chain_.back().signalled = true;
    signalled_ = added_;
}

Result<> SendQueue::post() {
    if (chain_.empty()) return {};
    if (std::exchange(signal_chain_, false)) signal_last();
    const Result<> posted = queue_pair_.post_sends(chain_);
    chain_.clear();
    return posted;
}

void SendQueue::add(WorkRequest request) {
    assert(has_room(1));
    request.ticket = Ticket{++added_};
    chain_.push_back(request);
    if (added_ - signalled_ >= max_unsignalled) signal_last();
}

}  // namespace sluice::rdma
