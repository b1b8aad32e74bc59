#include "tests/fabric/scripted_peer.h"

namespace sluice::test {

Message framed(const rdma::Header& header, Bytes payload) {
    Message message(header.encoded_bytes());
    xdr::Encoder out(message);
    encode(out, header);
    message.insert(message.end(), payload.begin(), payload.end());
    return message;
}

ScriptedPeer::ScriptedPeer(rdma::QueuePair& queue_pair, BufferPool::Registrar& memory, std::size_t receives,
                           std::size_t receive_bytes)
    : queue_pair_(queue_pair), receive_bytes_(receive_bytes), pool_(64 * mebibyte, &memory) {
    queue_pair_.report_to(*this);
    while (receiving_.size() < receives) post(pool_.take(receive_bytes));
}

void ScriptedPeer::send(Bytes message) {
    const Buffer& buffer = sending_.emplace_back(pool_.take(message.size()));
    std::ranges::copy(message, buffer.bytes().begin());
    const rdma::WorkRequest request{.local = rdma::LocalMemory::of(buffer).part(0, message.size()), .signalled = true};
    if (!queue_pair_.post_sends({&request, 1})) lost = true;
}

void ScriptedPeer::post(Buffer buffer) {
    const auto memory = rdma::LocalMemory::of(receiving_.emplace_back(std::move(buffer))).part(0, receive_bytes_);
    if (!queue_pair_.post_receives({&memory, 1})) lost = true;
}

void ScriptedPeer::on_received(std::size_t size) {
    Buffer buffer = std::move(receiving_.front());
    receiving_.pop_front();
    inbox.emplace_back(buffer.bytes().begin(), buffer.bytes().begin() + size);
    post(std::move(buffer));
}

}  // namespace sluice::test
