#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/address.h"

namespace sluice::rpc {

class CallbackSource;

/// State that a service keeps with a transport's object.
class Attachment {
public:
    virtual ~Attachment() = default;
};

enum class ConnectionId : std::uint64_t {};

/// A client's connection as services see it. It is shared because calls on workers and sessions may outlast the
/// peer; sessions hold it weakly. Any thread may call it.
class Connection : public std::enable_shared_from_this<Connection> {
public:
    virtual ~Connection() = default;

    [[nodiscard]] virtual ConnectionId id() const = 0;
    [[nodiscard]] virtual const Peer& peer() const = 0;
    [[nodiscard]] virtual bool is_open() const = 0;
    /// The most calls that the peer may have outstanding.
    [[nodiscard]] virtual std::uint32_t forward_credits() const = 0;
    /// Drops the connection soon, on its reactor.
    virtual void close() = 0;

    /// From now on this connection's scheduler draws callbacks from `source`.
    virtual void attach(std::weak_ptr<CallbackSource> source) = 0;
    /// Tells the scheduler that an attached source has something to send.
    virtual void wake_callbacks() = 0;

    /// The NFS service's cache. Only the connection's reactor touches it.
    std::unique_ptr<Attachment> attachment;
};

}  // namespace sluice::rpc
