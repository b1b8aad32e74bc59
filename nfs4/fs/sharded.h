#pragma once

#include <array>
#include <cstdint>
#include <mutex>

namespace sluice::nfs4::fs {

/// An inode number within a device or an export.
struct InodeSlot {
    std::uint64_t owner;
    std::uint64_t inode;

    struct Hash {
        std::uint64_t operator()(const InodeSlot& slot) const {
            constexpr std::uint64_t golden_ratio = 0x9e37'79b9'7f4a'7c15;
            const std::uint64_t mixed = (slot.owner * golden_ratio + slot.inode) * golden_ratio;
            return mixed ^ (mixed >> 32U);
        }
    };

    friend bool operator==(const InodeSlot&, const InodeSlot&) = default;
};

/// A table in enough separately locked parts that different files rarely meet.
template <class Part>
class Sharded {
public:
    static constexpr std::size_t count = 256;

    struct alignas(64) Shard : Part {
        std::mutex mutex;
    };

    /// By the top of the hash, since the part's own table uses the bottom.
    Shard& of(const InodeSlot& slot) { return shards_[(InodeSlot::Hash()(slot) >> 56U) % count]; }
    std::array<Shard, count>& all() { return shards_; }

private:
    std::array<Shard, count> shards_;
};

}  // namespace sluice::nfs4::fs
