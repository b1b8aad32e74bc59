#include "tests/simulation/linux_link.h"

#include "transport/rpc/header_codec.h"

namespace sluice::simulation {
namespace {

// From the client's source. They are not the product's constants, which are what is being tested.
constexpr std::uint32_t credits_asked = 128;
constexpr std::uint32_t callback_requests = 16;
constexpr std::size_t refill_batch = 7;

}  // namespace

LinuxLink::LinuxLink(test::FabricListener& listener, bool serves_callbacks)
    : client_(listener.connect(std::nullopt)),
      key_(client_.memory->expose(memory_, test::Fabric::Access::local)),
      spare_receives_(serves_callbacks ? 2 * callback_requests : 0) {
    client_.end->report_to(*this);
    refill(1);
}

MutableBytes LinuxLink::receive_buffer(std::size_t index) {
    return MutableBytes(memory_).subspan(index % receive_buffers * buffer_bytes, buffer_bytes);
}

// rpcrdma_post_recvs. A Receive counts as posted until its completion has been handled.
void LinuxLink::refill(std::size_t needed) {
    if (posted_ - handled_ > needed) return;
    std::vector<rdma::LocalMemory> buffers;
    while (posted_ - handled_ < needed + refill_batch) buffers.push_back({receive_buffer(posted_++), key_});
    broken_ |= !client_.end->post_receives(buffers);
}

void LinuxLink::on_received(std::size_t size) {
    completions_.push_back(size);
}

std::optional<LinuxLink::Message> LinuxLink::run_handler() {
    if (std::exchange(refill_is_due_, false)) {
        refill(window_ + spare_receives_);
        return std::nullopt;
    }
    rdma::Header header;
    const Bytes rpc = rdma::decode(receive_buffer(handled_++).first(completions_.front()), header).value();
    completions_.pop_front();
    const bool is_callback = rpc::read_preamble(rpc).value().type == rpc::MessageType::call;
    if (!is_callback) {
        window_ = std::clamp(header.credits, 1U, credits_asked);
        --calls_in_flight_;
        refill_is_due_ = true;
    }
    return Message{is_callback, {rpc.begin(), rpc.end()}};
}

void LinuxLink::send_call(Bytes rpc) {
    ++calls_in_flight_;
    send(rpc, credits_asked);
}

void LinuxLink::send_callback_reply(Bytes rpc, std::uint32_t grant) {
    send(rpc, grant);
}

void LinuxLink::send(Bytes rpc, std::uint32_t credits) {
    std::array<std::byte, test::Fabric::max_copied_bytes> room{};
    xdr::Encoder message(room);
    rdma::encode(message, {.xid = rpc::read_preamble(rpc).value().xid, .credits = credits});
    message.append(rpc);
    const rdma::WorkRequest request{.local = {message.written()}, .signalled = true, .copied = true};
    broken_ |= !client_.end->post_sends({&request, 1});
}

}  // namespace sluice::simulation
