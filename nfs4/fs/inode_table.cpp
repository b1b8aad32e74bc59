#include "nfs4/fs/inode_table.h"

#include "nfs4/fs/inode.h"

namespace sluice::nfs4::fs {

std::shared_ptr<Inode> InodeTable::find(std::uint64_t device, std::uint64_t inode) {
    auto& shard = shards_.of({device, inode});
    const std::lock_guard lock(shard.mutex);
    const auto found = shard.inodes.find({device, inode});
    return found == shard.inodes.end() ? nullptr : found->second.lock();
}

std::shared_ptr<Inode> InodeTable::add(const std::shared_ptr<Inode>& fresh) {
    const InodeSlot slot{fresh->key().device, fresh->key().inode};
    auto& shard = shards_.of(slot);
    // Outlives the lock, because the last drop of an Inode comes back to this table.
    std::shared_ptr<Inode> present;
    const std::lock_guard lock(shard.mutex);
    std::weak_ptr<Inode>& entry = shard.inodes[slot];
    present = entry.lock();
    if (present && present->key() == fresh->key()) return present;
    entry = fresh;
    return fresh;
}

void InodeTable::erase_if_dead(std::uint64_t device, std::uint64_t inode) {
    auto& shard = shards_.of({device, inode});
    const std::lock_guard lock(shard.mutex);
    const auto found = shard.inodes.find({device, inode});
    if (found != shard.inodes.end() && found->second.expired()) shard.inodes.erase(found);
}

}  // namespace sluice::nfs4::fs
