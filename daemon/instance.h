#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "config/settings.h"

namespace sluice::nfs4::ops {
class Server;
}

namespace sluice::pnfs {
class Roles;
}

namespace sluice::rpc {
class Server;
}

namespace sluice::daemon {

/// One whole server: storage, protocol, threads and listeners. It touches nothing that belongs to the process, such as
/// signals or limits, so a program may hold several. Any thread that may block may call it.
class Instance {
public:
    /// Serves as soon as it returns; throws with the cause and the remedy. A port of 0 takes a free one.
    /// With a `lease_clock`, leases follow that clock and nothing expires until the caller calls tick().
    explicit Instance(const config::Settings& settings, const Clock* lease_clock = nullptr);
    /// Stops listening, lets every call finish, and records who has state to reclaim.
    ~Instance();

    /// Where it listens, if it does at the moment.
    [[nodiscard]] std::optional<Address> tcp_address() const;
    [[nodiscard]] std::optional<Address> rdma_address() const;

    /// Applies what can change while serving, and returns the changed keys that cannot. If it throws, the old
    /// settings stay.
    std::vector<std::string> reload(config::Settings settings);
    [[nodiscard]] config::Settings settings() const;

    /// One round of leases, grace and recalls.
    void tick();

    /// Whether every reactor, and a worker, has run since the last call. For one thread to call.
    [[nodiscard]] bool made_progress();

    [[nodiscard]] Duration uptime() const;
    [[nodiscard]] nfs4::ops::Server& nfs() const;
    [[nodiscard]] pnfs::Roles& roles() const;
    [[nodiscard]] rpc::Server& rpc() const;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace sluice::daemon
