#pragma once

#include <functional>
#include <map>
#include <vector>

#include "base/address.h"
#include "base/unique_fd.h"
#include "daemon/admin/protocol.h"
#include "tests/support/temp_dir.h"

namespace sluice::test {

/// Whether `condition` comes true within half a minute. For work that a daemon does in the background.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);
[[nodiscard]] std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view content);

/// A real sluiced on a loopback port that it keeps across restarts.
class Daemon {
public:
    explicit Daemon(std::string folder);
    Daemon(const Daemon&) = delete;
    ~Daemon() { kill(); }

    /// Returns whether it came up; if not, log() says why.
    bool start();
    void kill();
    void reload();
    /// The JSON of an admin command. Throws if it is refused.
    std::string command(daemon::admin::Procedure procedure, const std::string& subject = {}) const;

    [[nodiscard]] std::string path(std::string_view name) const { return folder_ + "/" + std::string(name); }
    [[nodiscard]] const Address& address() const { return address_; }
    [[nodiscard]] pid_t pid() const { return pid_; }
    [[nodiscard]] std::string log() const { return read_file(path("log")); }

    /// Written to its configuration at each start and reload.
    std::string sections;
    unsigned lease_seconds = 90;
    /// From its next start it obeys a Fault.
    bool takes_faults = false;

private:
    void write_configuration() const;

    const std::string folder_;
    /// Bound but not listening, so that nothing else takes the port while the daemon is down.
    UniqueFd reservation_;
    Address address_;
    pid_t pid_ = 0;
};

/// An order to a daemon's disk about one file, for as long as this lives. See store_faults.cpp.
class Fault {
public:
    /// `kind` is "hold", "full", "lose" or "unreadable".
    Fault(const Daemon& data_server, const std::string& object, std::string_view kind, std::uint64_t from = 0);
    Fault(const Fault&) = delete;
    ~Fault();

    void move_to(std::uint64_t from);
    [[nodiscard]] std::uint64_t from() const { return from_; }
    /// Whether something has come to wait since the last move.
    [[nodiscard]] bool holds() const;

private:
    const std::string orders_;
    const std::string path_;
    std::uint64_t from_ = 0;
};

/// A metadata server that exports "data", and data servers ds0, ds1..., each a process. Failures throw.
class Cluster {
public:
    static constexpr std::size_t unit = 4096;

    /// `prepare` runs before the metadata server starts.
    Cluster(std::string layout, std::size_t data_servers, const std::function<void(Cluster&)>& prepare = {});

    /// With stripes of 1 MiB and data servers that take faults.
    static Cluster with_faults(std::string layout, std::size_t data_servers);

    /// Starts another data server. The metadata server learns of it at the next reconfigure().
    Daemon& add_data_server();
    /// Writes `names` and `layout` into the metadata server's sections.
    void describe();
    void reconfigure();
    /// Starts a data server again, and waits until the metadata server has seen it.
    void revive(const std::string& name);
    /// Kills a data server, and waits likewise.
    void lose(const std::string& name);
    void crash_metadata_server();

    [[nodiscard]] Daemon& operator[](const std::string& name) { return *names.at(name); }
    /// A field of `sluicectl data-servers`.
    [[nodiscard]] std::string data_server(const std::string& name, const char* field) const;
    /// Every data server is up and has no work pending.
    [[nodiscard]] bool is_whole() const;
    /// The data servers whose share of a file is in `state`, or with none given all, in the file's own order.
    [[nodiscard]] std::vector<std::string> holders(const std::string& file, std::string_view state = {}) const;
    /// Where a data server keeps, or would keep, its share.
    [[nodiscard]] std::string object_of(const std::string& file, const std::string& name) const;
    [[nodiscard]] std::size_t object_count() const;
    [[nodiscard]] std::size_t object_count(const std::string& name) const;
    [[nodiscard]] std::string exported(std::string_view name = {}) const {
        return mds.path("data/") + std::string(name);
    }
    [[nodiscard]] std::string key_file() const { return folder_.path() + "/key"; }
    void write_key(char filler) const;

private:
    bool takes_faults_ = false;
    TempDir folder_;
    std::vector<std::unique_ptr<Daemon>> data_servers_;

public:
    Daemon mds;
    std::string layout;
    std::size_t stripe_unit = unit;
    std::string export_rules;
    std::map<std::string, Daemon*> names;
};

}  // namespace sluice::test
