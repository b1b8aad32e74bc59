#pragma once

#include "nfs4/ops/pnfs_hooks.h"

namespace sluice::pnfs::metadata {

class Server;

/// What the NFS operations see of the metadata server. Every daemon has one: a reload may make it a metadata server,
/// and until then a placeholder must not be served as a file of zeros. Any thread may call it.
class Cluster final : public nfs4::ops::Cluster {
public:
    /// `server` outlives this.
    void attach(Server& server) { server_ = &server; }
    /// Null until attach().
    [[nodiscard]] Server* server() const { return server_; }

    [[nodiscard]] bool has_data_servers() const override { return server() != nullptr; }
    Result<> place(const nfs4::fs::NodeRef& file) override;
    nfs4::NfsResult<std::shared_ptr<nfs4::ops::DistributedFile>> find(const nfs4::fs::NodeRef& file,
                                                                      Blocking blocking) override;
    nfs4::NfsResult<std::vector<std::byte>> describe(const nfs4::DeviceId& device, nfs4::LayoutType type) override;
    nfs4::NfsResult<nfs4::fs::Space> space(nfs4::fs::Export& exported) override;

private:
    std::atomic<Server*> server_{nullptr};
};

}  // namespace sluice::pnfs::metadata
