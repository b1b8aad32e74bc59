#pragma once

#include <tsl/robin_map.h>

#include <atomic>
#include <deque>
#include <memory>

#include "nfs4/fs/sharded.h"

namespace sluice::nfs4::fs {

class DiskNode;

/// The Nodes that are in use or were lately, by export and inode number. Any thread may call it, and it never blocks.
class NodeCache {
public:
    /// Nodes that something else refers to may come on top.
    static constexpr std::size_t capacity = 131'072;

    [[nodiscard]] std::shared_ptr<DiskNode> find(const InodeSlot& slot);
    /// Returns `fresh`, unless a Node with the same handle has been added meanwhile.
    [[nodiscard]] std::shared_ptr<DiskNode> add(const InodeSlot& slot, const std::shared_ptr<DiskNode>& fresh);
    void clear();

    /// The inode number that a name last led to, by a hash of directory and name. Only a guess.
    [[nodiscard]] std::atomic<std::uint64_t>& hint(std::uint64_t name_hash) { return hints_[name_hash % capacity]; }

private:
    struct Entry {
        std::shared_ptr<DiskNode> node;
        bool used = false;
    };

    struct Part {
        tsl::robin_map<InodeSlot, Entry, InodeSlot::Hash> entries;
        std::deque<InodeSlot> oldest_first;

        std::shared_ptr<DiskNode> evict();
    };

    Sharded<Part> shards_;
    std::array<std::atomic<std::uint64_t>, capacity> hints_{};
};

}  // namespace sluice::nfs4::fs
