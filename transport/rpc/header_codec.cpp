#include "transport/rpc/header_codec.h"

namespace sluice::rpc {
namespace {

constexpr std::uint32_t rpc_version = 2;
constexpr std::size_t max_auth_bytes = 400;

enum class ReplyStatus : std::uint32_t { accepted, denied };
enum class RejectStatus : std::uint32_t { rpc_mismatch, auth_error };

struct OpaqueAuth {
    Flavor flavor = Flavor::none;
    Bytes body;

    static void fields(auto& io, auto& self) {
        io(self.flavor, self.body);
        io.require(self.body.size() <= max_auth_bytes);
    }
};

bool decode_credential(xdr::Decoder& message, Credential& credential) {
    const auto auth = message.read<OpaqueAuth>();
    credential.flavor = auth.flavor;
    if (auth.flavor != Flavor::sys) {
        credential.sys = {};
        return message.ok() && auth.flavor == Flavor::none;
    }
    xdr::Decoder body(auth.body);
    body(credential.sys);
    return message.ok() && body.ok();
}

std::errc error_of(AcceptStatus status) {
    switch (status) {
        case AcceptStatus::no_such_program:
        case AcceptStatus::no_such_version: return std::errc::protocol_not_supported;
        case AcceptStatus::no_such_procedure: return std::errc::function_not_supported;
        case AcceptStatus::garbage_arguments: return std::errc::invalid_argument;
        case AcceptStatus::system_error: return std::errc::io_error;
        default: return std::errc::bad_message;
    }
}

}  // namespace

std::optional<Preamble> read_preamble(Bytes message) {
    xdr::Decoder decoder(message);
    Preamble preamble;
    decoder(preamble.xid, preamble.type);
    if (!decoder.ok() || preamble.type > MessageType::reply) return std::nullopt;
    return preamble;
}

void encode_call(xdr::Encoder& message, const CallHeader& header) {
    message(header.xid, MessageType::call, rpc_version, header.program, header.version, header.procedure,
            header.credential.flavor);
    message.opaque([&] {
        if (header.credential.flavor == Flavor::sys) message(header.credential.sys);
    });
    message(OpaqueAuth{});
}

Result<void, Denial> decode_call(xdr::Decoder& message, CallHeader& header) {
    message(header.xid);
    message.require(message.read<MessageType>() == MessageType::call);
    if (message.read<std::uint32_t>() != rpc_version) return fail(Denial::rpc_version);
    message(header.program, header.version, header.procedure);
    if (!decode_credential(message, header.credential)) return fail(Denial::bad_credential);
    if (message.read<OpaqueAuth>().flavor != Flavor::none || !message.ok()) return fail(Denial::bad_verifier);
    return {};
}

void encode_accepted(xdr::Encoder& message, Xid xid, AcceptStatus status) {
    message(xid, MessageType::reply, ReplyStatus::accepted, OpaqueAuth{}, status);
}

void encode_denied(xdr::Encoder& message, Xid xid, Denial denial) {
    message(xid, MessageType::reply, ReplyStatus::denied);
    if (denial == Denial::rpc_version) {
        message(RejectStatus::rpc_mismatch, rpc_version, rpc_version);
    } else {
        message(RejectStatus::auth_error, denial);
    }
}

Result<xdr::Decoder> decode_reply(Bytes message) {
    xdr::Decoder decoder(message);
    Preamble preamble;
    ReplyStatus reply{};
    decoder(preamble.xid, preamble.type, reply);
    decoder.require(preamble.type == MessageType::reply && reply <= ReplyStatus::denied);
    if (reply == ReplyStatus::denied) {
        const auto reason = decoder.read<RejectStatus>();
        if (!decoder.ok()) return fail(std::errc::bad_message);
        return fail(reason == RejectStatus::auth_error ? std::errc::permission_denied
                                                       : std::errc::protocol_not_supported);
    }
    OpaqueAuth verifier;
    AcceptStatus status{};
    decoder(verifier, status);
    if (!decoder.ok()) return fail(std::errc::bad_message);
    if (status != AcceptStatus::success) return fail(error_of(status));
    return decoder;
}

}  // namespace sluice::rpc
