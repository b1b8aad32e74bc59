#pragma once

#include <chrono>
#include <memory>

#include "base/bytes.h"
#include "transport/rpc/server.h"

/// ONC RPC over TCP (RFC 5531 11).
namespace sluice::tcp {

struct Limits {
    /// Calls of one connection that are being served or whose replies are unsent. Past it, reading pauses.
    std::uint32_t calls = 256;
    std::uint32_t callbacks = 16;
    /// For all connections, shared out among the reactors.
    std::size_t buffer_bytes = 256 * mebibyte;
    /// How long a record may stay half received, or a reply half sent.
    std::chrono::seconds stall{60};
    /// The same while memory is short.
    std::chrono::seconds stall_under_pressure{2};
    /// How long a new connection may stay silent.
    std::chrono::seconds first_call{120};
};

/// Accepts on the server's first reactor and spreads connections over all of them. Make it before the reactors run,
/// and destroy it after rpc::Server::drain().
class Listener {
public:
    /// Throws std::system_error if it cannot listen.
    Listener(rpc::Server& server, const Address& address, const Limits& limits = {});
    ~Listener();

    /// With the real port, if 0 was asked for.
    [[nodiscard]] Address address() const;
    /// Any thread.
    [[nodiscard]] std::size_t buffer_bytes_in_use() const;

private:
    class Acceptor;
    std::unique_ptr<Acceptor> acceptor_;
};

}  // namespace sluice::tcp
