#pragma once

#include <list>

#include "nfs4/fs/descriptor.h"
#include "nfs4/fs/file_finder.h"
#include "nfs4/fs/file_system.h"
#include "nfs4/fs/services.h"

namespace sluice::nfs4::fs {

class Inode;

/// An exported directory: what belongs to it, and how its files are found. Any thread may call it.
class DiskExport final : public Export {
public:
    struct Root {
        /// Throws with the cause.
        Root(const config::Export& rules, const HandleCodec& handles);

        UniqueFd fd;
        Status status;
        FileId id;
        std::uint64_t export_id;
        bool opens_by_handle;
    };

    /// `index` is needed unless the root opens by handle.
    DiskExport(Services& services, FileSystem& file_system, Root root, NameIndex* index);

    [[nodiscard]] std::uint64_t id() const override { return id_; }
    [[nodiscard]] const config::Export& rules() const override { return *rules_; }
    [[nodiscard]] const Traits& traits() const override { return file_system_.traits(); }
    [[nodiscard]] NodeRef root() const override;
    Result<Space> space() override;

    // One thread at a time may call these.
    void set_rules(const config::Export& rules);
    /// Stops keeping the directory mounted.
    void release() { disconnect(root_descriptor_->get()); }

    [[nodiscard]] FileSystem& file_system() const { return file_system_; }
    [[nodiscard]] std::uint64_t mount() const { return root_status_.mount; }
    /// As of the last read_mount_flags().
    [[nodiscard]] bool is_mounted_read_only() const { return mounted_read_only_; }
    void read_mount_flags();
    /// Null where files open by handle.
    [[nodiscard]] FileFinder* finder() const { return finder_.get(); }
    [[nodiscard]] bool is_root(const Status& status) const { return status.same_inode(root_status_); }
    /// False for another mount and for a btrfs subvolume.
    [[nodiscard]] bool holds(const Status& status) const;

    /// Never blocks.
    [[nodiscard]] std::shared_ptr<DiskNode> cached(std::uint64_t inode);
    /// The Node of the file that `fd` refers to.
    Result<std::shared_ptr<DiskNode>> node_of(int fd, const Status& status, Blocking blocking);
    /// An O_PATH descriptor. Fails with ESTALE if the file is gone.
    Result<UniqueFd> locate(const FileId& file, Status& status);

    /// Whether the root is that many levels above the directory. Takes one system call, which does not block.
    [[nodiscard]] bool is_at_depth(int directory, unsigned depth) const;
    /// Fails with ESTALE if the directory is not below the root. Gives 0 if it is, but the way up is closed.
    Result<unsigned> depth_of(int directory) const;

private:
    [[nodiscard]] InodeSlot slot(std::uint64_t inode) const;
    Result<std::shared_ptr<Inode>> inode_of(const FileId& file, const Status& status, Blocking blocking);

    Services& services_;
    FileSystem& file_system_;
    const std::uint64_t id_;
    const Status root_status_;
    const DescriptorRef root_descriptor_;
    std::unique_ptr<FileFinder> finder_;
    std::shared_ptr<DiskNode> root_;
    std::atomic<bool> mounted_read_only_{false};
    std::atomic<const config::Export*> rules_{nullptr};
    /// One for each reload, since readers take no lock.
    std::list<config::Export> past_rules_;
};

}  // namespace sluice::nfs4::fs
