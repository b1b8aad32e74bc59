#pragma once

#include <chrono>
#include <functional>

#include "base/result.h"
#include "transport/rpc/message.h"
#include "transport/xdr/decoder.h"
#include "transport/xdr/encoder.h"

namespace sluice::rpc {

/// The calling side of a connection: pipelined, and driven by one thread at a time with no reactor.
class Requester {
public:
    /// How large a reply can be, so that RDMA can offer chunks for it.
    struct ReplyBound {
        /// The RPC message without its Bulk item.
        std::uint32_t message_bytes = 512;
        /// The Bulk item that ends the message, if there is one.
        std::uint32_t bulk_bytes = 0;
    };

    /// Views last until the next poll().
    struct Reply {
        Xid xid{};
        /// The results after the RPC header, or why the call was not accepted.
        Result<xdr::Decoder> results;
        /// Set when the Bulk item was placed directly: `results` then ends at its length word.
        std::optional<Bytes> placed;
    };

    /// Answers a call from the server. The reply already holds a successful header.
    using CallbackHandler = std::function<void(const CallHeader&, xdr::Decoder& arguments, xdr::Encoder& reply)>;

    virtual ~Requester() = default;

    /// Starts a call (the XID in `header` is ignored) and returns where its arguments go.
    virtual xdr::Encoder& begin(const CallHeader& header) = 0;
    /// Queues the call. It goes out during poll(), once there is a credit for it.
    virtual Result<Xid> submit(ReplyBound bound) = 0;
    /// Sends what is queued, answers callbacks, and returns the next reply. Fails with timed_out if none came, and
    /// with another error once the connection is lost.
    virtual Result<Reply> poll(std::chrono::milliseconds timeout) = 0;
    virtual void on_callback(CallbackHandler handler) = 0;
};

/// For a Requester: writes the whole reply to `message`, a call from the server. `handler` may be empty.
void answer_callback(Bytes message, const Requester::CallbackHandler& handler, xdr::Encoder& reply);

}  // namespace sluice::rpc
