#pragma once

#include "base/result.h"
#include "transport/rpc/message.h"
#include "transport/xdr/decoder.h"
#include "transport/xdr/encoder.h"

/// The headers of calls and replies (RFC 5531 9), for both ends of every transport.
namespace sluice::rpc {

enum class AcceptStatus : std::uint32_t {
    success,
    no_such_program,
    no_such_version,
    no_such_procedure,
    garbage_arguments,
    system_error
};

/// Why a call is denied. Apart from the first, the values are those of auth_stat.
enum class Denial : std::uint32_t { rpc_version = 0, bad_credential = 1, bad_verifier = 3, too_weak = 5 };

/// What every message starts with. The two directions choose XIDs independently, so messages are sorted by type.
struct Preamble {
    Xid xid{};
    MessageType type{};
};

/// Nothing if the message is too short, or neither a call nor a reply.
[[nodiscard]] std::optional<Preamble> read_preamble(Bytes message);

void encode_call(xdr::Encoder& message, const CallHeader& header);
/// Leaves `message` at the arguments. The XID is set even on failure.
[[nodiscard]] Result<void, Denial> decode_call(xdr::Decoder& message, CallHeader& header);

void encode_accepted(xdr::Encoder& message, Xid xid, AcceptStatus status = AcceptStatus::success);
void encode_denied(xdr::Encoder& message, Xid xid, Denial denial);
/// The results of a successful reply. Otherwise permission_denied (credential), protocol_not_supported (RPC version,
/// program or version), function_not_supported, invalid_argument, io_error (system error) or bad_message.
[[nodiscard]] Result<xdr::Decoder> decode_reply(Bytes message);

}  // namespace sluice::rpc
