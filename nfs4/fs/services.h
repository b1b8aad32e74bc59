#pragma once

#include "nfs4/fs/descriptor_cache.h"
#include "nfs4/fs/export_table.h"
#include "nfs4/fs/guest_owners.h"
#include "nfs4/fs/handle.h"
#include "nfs4/fs/identity.h"
#include "nfs4/fs/inode_table.h"
#include "nfs4/fs/janitor.h"
#include "nfs4/fs/lease_monitor.h"
#include "nfs4/fs/node_cache.h"

namespace sluice::nfs4::fs {

/// What all the files of one ExportTable share.
struct Services {
    Services(Bytes secret, const Clock& time) : clock(time), handles(secret), descriptors(time) {}

    const Clock& clock;
    const Identity identity;
    const HandleCodec handles;
    /// Null for a privileged daemon.
    std::unique_ptr<GuestOwners> guests;
    std::atomic<const std::vector<Export*>*> exports{nullptr};
    std::atomic<std::uint64_t> write_verifier{0};
    /// Whether reading from tmpfs might wait for a disk.
    std::atomic<bool> swap_in_use{true};

    InodeTable inodes;
    NodeCache nodes;
    DescriptorCache descriptors;
    LeaseMonitor leases;
    Janitor janitor;
};

}  // namespace sluice::nfs4::fs
