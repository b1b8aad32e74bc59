#include "nfs4/client/back_channel.h"

namespace sluice::nfs4::client {

void BackChannel::serve(xdr::Decoder& arguments, xdr::Encoder& reply) {
    std::string_view tag;
    std::uint32_t minor_version = 0;
    std::uint32_t unused_ident = 0;
    std::uint32_t count = 0;
    arguments(tag, minor_version, unused_ident, count);

    Status status = arguments.ok() ? Status::ok : Status::badxdr;
    std::uint32_t served = 0;
    const std::size_t status_position = reply.position();
    reply(status, tag);
    const std::size_t count_position = reply.position();
    reply(served);
    while (status == Status::ok && served < count) status = serve_operation(served++, arguments, reply);
    reply.patch(status_position, status);
    reply.patch(count_position, served);
}

Status BackChannel::serve_operation(std::uint32_t index, xdr::Decoder& arguments, xdr::Encoder& reply) {
    const auto op = arguments.read<CallbackOp>();
    reply(op);
    const std::size_t status_position = reply.position();
    reply(Status::ok);

    Status status = Status::ok;
    if (op == CallbackOp::sequence) {
        status = index == 0 ? sequence(arguments, reply) : Status::sequence_pos;
    } else {
        status = index == 0 ? Status::op_not_in_session : handler_(op, arguments, reply);
    }
    if (!arguments.ok()) status = Status::badxdr;
    if (status != Status::ok) {
        reply.rewind(status_position);
        reply(status);
    }
    return status;
}

Status BackChannel::sequence(xdr::Decoder& arguments, xdr::Encoder& result) {
    const auto call = arguments.read<CbSequence>();
    if (call.session != session_) return Status::badsession;
    if (call.slot >= last_sequences_.size()) return Status::badslot;
    std::uint32_t& last = last_sequences_[call.slot];
    if (call.sequence == last) return Status::retry_uncached_rep;
    if (call.sequence != last + 1) return Status::seq_misordered;
    last = call.sequence;
    const auto highest = static_cast<std::uint32_t>(last_sequences_.size() - 1);
    result(CbSequenceResult{session_, call.sequence, call.slot, highest, highest});
    return Status::ok;
}

}  // namespace sluice::nfs4::client
