#pragma once

#include "nfs4/proto/callback.h"
#include "transport/rpc/header_codec.h"

namespace sluice::simulation {

/// A callback that tests can tell from the others: CB_RECALL_ANY, with `number` as its count.
inline std::vector<std::byte> numbered_operation(std::uint32_t number) {
    return xdr::encode(nfs4::CbRecallAny::op, nfs4::CbRecallAny{number});
}

/// A CB_COMPOUND as a client sees it.
struct ReceivedCallback {
    static std::optional<ReceivedCallback> decode(Bytes message) {
        xdr::Decoder in(message);
        rpc::CallHeader header;
        if (!rpc::decode_call(in, header)) return std::nullopt;
        ReceivedCallback call{header.xid, header.credential.sys.uid};
        Bytes tag;
        std::uint32_t minor_version = 0;
        std::uint32_t ident = 0;
        std::uint32_t count = 0;
        in(tag, minor_version, ident, count);
        in.require(header.version == 1 && header.procedure == 1 && count == 2);
        in.require(in.read<nfs4::CallbackOp>() == nfs4::CbSequence::op);
        in(call.sequence, call.op, call.number);
        return in.ok() ? std::optional(call) : std::nullopt;
    }

    /// The whole RPC reply.
    [[nodiscard]] std::vector<std::byte> reply(nfs4::Status sequence_status, nfs4::Status status,
                                               std::uint32_t target_highest_slot = 127) const {
        std::array<std::byte, 128> room{};
        xdr::Encoder out(room);
        rpc::encode_accepted(out, xid);
        if (sequence_status == nfs4::Status::ok) {
            const nfs4::CbSequenceResult echo{sequence.session, sequence.sequence, sequence.slot, 127,
                                              target_highest_slot};
            out(status, Bytes{}, 2U, nfs4::CbSequence::op, sequence_status, echo, op, status);
        } else {
            out(sequence_status, Bytes{}, 1U, nfs4::CbSequence::op, sequence_status);
        }
        return {out.written().begin(), out.written().end()};
    }

    rpc::Xid xid{};
    std::uint32_t uid = 0;
    nfs4::CbSequence sequence;
    nfs4::CallbackOp op{};
    /// The operation's first argument.
    std::uint32_t number = 0;
};

}  // namespace sluice::simulation
