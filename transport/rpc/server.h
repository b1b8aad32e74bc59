#pragma once

#include <memory>
#include <vector>

#include "base/reactor.h"
#include "base/worker_pool.h"
#include "transport/rpc/ledger.h"
#include "transport/rpc/service.h"

namespace sluice::rpc {

class Dispatcher;

/// Leave for one connection, on one reactor. Dropping it frees the place.
struct Seat {
    ConnectionId id;
    Peer peer;
    /// The reactor's position among the server's, by which a transport finds what it keeps for each reactor.
    std::size_t lane;
    Reactor& reactor;
    Dispatcher& dispatcher;
    bool is_listed = true;
};

struct Program {
    std::uint32_t number;
    std::uint32_t version;
    Service* service;
};

struct ConnectionLimits {
    std::size_t total = 16384;
    std::size_t per_host = 4096;
    /// For all the hosts together that `is_listed` does not know. They are let in to be told why they get no further.
    std::size_t unlisted = 4096;
    /// Enough for another server of a cluster, which need not be listed.
    std::size_t per_unlisted_host = 512;
    /// Any thread.
    std::function<bool(const Peer&)> is_listed = [](const Peer& /*peer*/) { return true; };
};

/// What all transports share: the programs, a dispatcher for each reactor, and the register of connections.
///
/// A listener, on any reactor, calls admit() and posts the rest of the set-up to the seat's reactor.
/// To stop: stop the services so that parked calls resume, stop the reactors' threads, call drain(), and then destroy
/// the transports, this, the workers and the reactors, in that order.
class Server {
public:
    Server(const std::vector<Reactor*>& reactors, WorkerPool& workers, ConnectionLimits limits = {});
    ~Server();

    /// Before the first connection.
    void add_program(std::uint32_t number, std::uint32_t version, Service& service);

    [[nodiscard]] std::size_t lanes() const { return dispatchers_.size(); }
    [[nodiscard]] Reactor& reactor(std::size_t lane) const;

    /// A seat on the reactor with the fewest connections, or null past a limit or after drain(). Any thread.
    [[nodiscard]] std::shared_ptr<Seat> admit(const Address& remote, const Address& local, bool over_rdma);
    /// Every open connection, oldest first. Any thread.
    [[nodiscard]] std::vector<Ledger> connections() const;
    /// How many admit() has turned away. Any thread.
    [[nodiscard]] std::uint64_t refused() const;

    /// Drops every connection, and turns the reactors on this thread until all have retired.
    void drain();

private:
    const ConnectionLimits limits_;
    std::vector<Program> programs_;
    std::vector<std::unique_ptr<Dispatcher>> dispatchers_;

    struct Seating;
    std::shared_ptr<Seating> seating_;  // shared with the seats, which may wait in a reactor that outlives this
};

}  // namespace sluice::rpc
