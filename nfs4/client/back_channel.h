#pragma once

#include <functional>

#include "nfs4/proto/callback.h"
#include "transport/xdr/decoder.h"
#include "transport/xdr/encoder.h"

namespace sluice::nfs4::client {

/// Reads one callback operation's arguments and, if it succeeds, writes its result. It runs while the session waits
/// for a reply, so it must not make calls.
using CallbackHandler = std::function<Status(CallbackOp op, xdr::Decoder& arguments, xdr::Encoder& result)>;

/// Answers the CB_COMPOUNDs of one session: CB_SEQUENCE here, the other operations through a handler.
class BackChannel {
public:
    static constexpr std::uint32_t program = 0x40000000;

    BackChannel(SessionId session, std::uint32_t slots, CallbackHandler handler)
        : session_(session), last_sequences_(slots), handler_(std::move(handler)) {}

    void serve(xdr::Decoder& arguments, xdr::Encoder& reply);

private:
    Status serve_operation(std::uint32_t index, xdr::Decoder& arguments, xdr::Encoder& reply);
    Status sequence(xdr::Decoder& arguments, xdr::Encoder& result);

    SessionId session_;
    std::vector<std::uint32_t> last_sequences_;
    CallbackHandler handler_;
};

}  // namespace sluice::nfs4::client
