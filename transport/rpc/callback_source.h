#pragma once

#include <optional>

#include "base/clock.h"
#include "base/result.h"
#include "transport/rpc/connection.h"
#include "transport/rpc/message.h"
#include "transport/xdr/decoder.h"
#include "transport/xdr/encoder.h"

namespace sluice::rpc {

/// Where callbacks wait until a connection may carry them. Reactors call it, several at once.
class CallbackSource {
public:
    enum class Want {
        callback,
        /// Only a callback that makes the client send a forward call, and only if others are waiting. A source gives
        /// none while the previous prompt may still take effect, and wakes the connection when it no longer can.
        prompt,
        /// The same, and no further one can follow: get a forward call on this connection by any means.
        last_prompt,
    };

    virtual ~CallbackSource() = default;

    /// Writes one whole RPC call and returns how long it had waited, or writes nothing.
    virtual std::optional<Duration> draw(ConnectionId connection, Xid xid, Want want, xdr::Encoder& message) = 0;
    virtual void answered(ConnectionId connection, Xid xid, Result<xdr::Decoder> results) = 0;
    /// What was drawn for this connection will not be answered.
    virtual void connection_lost(ConnectionId connection) = 0;
    /// Any thread.
    [[nodiscard]] virtual std::size_t queued() const = 0;
};

}  // namespace sluice::rpc
