#include "transport/rpc/requester.h"

#include "transport/rpc/header_codec.h"

namespace sluice::rpc {

void answer_callback(Bytes message, const Requester::CallbackHandler& handler, xdr::Encoder& reply) {
    xdr::Decoder arguments(message);
    CallHeader header;
    if (const auto decoded = decode_call(arguments, header); !decoded) {
        return encode_denied(reply, header.xid, decoded.error());
    }
    if (!handler) return encode_accepted(reply, header.xid, AcceptStatus::no_such_program);
    encode_accepted(reply, header.xid);
    if (header.procedure != 0) handler(header, arguments, reply);
}

}  // namespace sluice::rpc
