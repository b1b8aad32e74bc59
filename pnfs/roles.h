#pragma once

#include <functional>
#include <memory>

#include "config/settings.h"
#include "nfs4/ops/pnfs_hooks.h"
#include "pnfs/control/protocol.h"
#include "pnfs/reports.h"
#include "transport/rpc/service.h"

namespace sluice::pnfs {

/// The private RPC program between the servers of a cluster. It is served on the TCP port.
inline constexpr std::uint32_t control_program = control::program;
inline constexpr std::uint32_t control_version = control::version;

/// What a daemon is in a cluster: a metadata server, a data server, both or neither. Any thread may call it, and
/// calls block unless they say otherwise. The process must ignore SIGPIPE.
class Roles {
public:
    /// Recalls every layout of a file, without blocking.
    using Recall = std::function<void(nfs4::fs::FileKey)>;
    template <class T = void>
    using Answer = Result<T, std::string>;

    /// Throws with the cause if the key, the store or the journal cannot be used. The state directory must exist.
    Roles(const config::Settings& settings, nfs4::fs::ExportTable& exports, const Clock& clock);
    ~Roles();

    // For the NFS server and the TCP listener. These never block.
    /// Without a layout it still guards the files that were written with one.
    [[nodiscard]] nfs4::ops::Cluster& cluster();
    /// Null without a [store].
    [[nodiscard]] nfs4::ops::ObjectStore* store();
    [[nodiscard]] rpc::Service& control_service();

    /// Contacts the data servers and starts the background work. Call it once the listeners are serving.
    void start(Recall recall, const std::optional<Address>& tcp_address);
    /// Ends the background work and makes waiting calls fail. Call it first, while the reactors still run.
    void stop();
    /// Takes new data servers and client lists. Call it after the export table has been reloaded. Changes everything
    /// or, if it throws, nothing.
    void reload(const config::Settings& settings);
    /// Returns once the data servers that can be reached refuse every layout revoked so far.
    void finish_fencing();

    [[nodiscard]] std::vector<DataServerReport> data_servers() const;
    /// `path` is absolute: a file under an exported directory, or /EXPORT/... as a client names it.
    [[nodiscard]] Answer<LayoutReport> layout(const std::string& path);
    /// Starts moving every file off a data server; data_servers() shows the progress.
    Answer<> drain(const std::string& name);
    /// Puts a data server back into use. Files that have moved stay where they are.
    Answer<> cancel_drain(const std::string& name);
    /// Makes the placeholders at or under `path` readable after they have been restored from a backup.
    Answer<AdoptionReport> adopt(const std::string& path);

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace sluice::pnfs
