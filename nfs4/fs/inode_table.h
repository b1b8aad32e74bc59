#pragma once

#include <tsl/robin_map.h>

#include <memory>

#include "nfs4/fs/sharded.h"

namespace sluice::nfs4::fs {

class Inode;

/// Finds the one Inode of a file while anything refers to it. Any thread may call it, and it never blocks.
class InodeTable {
public:
    /// The latest file that had this number.
    [[nodiscard]] std::shared_ptr<Inode> find(std::uint64_t device, std::uint64_t inode);
    /// Returns `fresh`, unless the same file has been added meanwhile.
    [[nodiscard]] std::shared_ptr<Inode> add(const std::shared_ptr<Inode>& fresh);
    void erase_if_dead(std::uint64_t device, std::uint64_t inode);

private:
    struct Part {
        tsl::robin_map<InodeSlot, std::weak_ptr<Inode>, InodeSlot::Hash> inodes;
    };

    Sharded<Part> shards_;
};

}  // namespace sluice::nfs4::fs
