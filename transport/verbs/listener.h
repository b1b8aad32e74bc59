#pragma once

#include <memory>
#include <optional>

#include "config/settings.h"
#include "transport/rpc/server.h"

/// RDMA devices, through rdma-core. No other part includes that library.
namespace sluice::verbs {

/// Accepts RDMA connections, from every device, on the server's first reactor and spreads them over all reactors.
/// Make it before the reactors run, and destroy it after rpc::Server::drain().
class Listener {
public:
    /// `settings.listen` must be set. Throws std::runtime_error, with the remedy, if the settings cannot work here.
    Listener(rpc::Server& server, const config::Rdma& settings);
    ~Listener();

    /// Applies all but `listen`: credits and the batch size to live connections too, the rest to new ones. Throws
    /// like the constructor, and then changes nothing. Any thread.
    void reconfigure(const config::Rdma& settings);

    /// Empty while it waits for a device. Any thread.
    [[nodiscard]] std::optional<Address> address() const;
    /// Registered memory that holds calls, replies and Receives. Any thread.
    [[nodiscard]] std::size_t buffer_bytes_in_use() const;

private:
    class Acceptor;
    std::unique_ptr<Acceptor> acceptor_;
};

}  // namespace sluice::verbs
