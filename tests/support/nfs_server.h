#pragma once

#include <sys/stat.h>

#include <functional>

#include "daemon/instance.h"
#include "nfs4/client/channel.h"
#include "tests/support/temp_dir.h"

namespace sluice::test {

/// A whole server on a free loopback port, whose leases move only when the test says so.
///
/// It exports two empty folders that anyone may write, "data" and "other", to any port of this host and without
/// squashing root. Failures throw.
class NfsServer {
public:
    using Adjustment = std::function<void(config::Settings&)>;

    static constexpr std::chrono::seconds lease{90};

    explicit NfsServer(const Adjustment& adjust = {});

    void reload(const Adjustment& adjust);
    /// Stops as on SIGTERM and starts again, on another port.
    void restart();
    /// The same, but nothing that the server would store while stopping is kept.
    void crash_and_restart();
    /// Moves the clock, and does what falls due.
    void pass(Duration time);

    [[nodiscard]] nfs4::client::Channel connect(std::uint32_t minor_version = 2, bool privileged_port = false) const;
    [[nodiscard]] Address address() const { return *instance_->tcp_address(); }
    [[nodiscard]] nfs4::ops::Server& nfs() const { return instance_->nfs(); }
    [[nodiscard]] bool in_grace() const;

    // The export "data" as a local process sees it.
    [[nodiscard]] std::string path(std::string_view name) const;
    void write_file(std::string_view name, std::string_view content = {}, mode_t mode = 0666) const;
    void make_folder(std::string_view name, mode_t mode = 0777) const;
    [[nodiscard]] std::string read_file(std::string_view name) const;
    [[nodiscard]] bool has(std::string_view name) const;
    [[nodiscard]] struct stat stat_of(std::string_view name) const;

private:
    void start() { instance_.emplace(settings_, &clock_); }

    TempDir folder_;
    ManualClock clock_;
    config::Settings settings_;
    std::optional<daemon::Instance> instance_;
};

}  // namespace sluice::test
