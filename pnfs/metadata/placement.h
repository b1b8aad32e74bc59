#pragma once

#include <vector>

#include "base/clock.h"
#include "nfs4/fs/types.h"
#include "pnfs/control/protocol.h"

namespace sluice::pnfs::metadata {

/// One store's part in a file.
struct Share {
    enum class Standing : std::uint32_t {
        current,
        /// Never read: it has missed writes, or is still being filled.
        stale,
        /// Its object is to be removed.
        retired,
    };

    /// What the store may be doing with the object. Not stored: a restart ends every admission.
    struct Activity {
        /// It may have taken writes that the placement does not show yet, or take more without asking.
        bool dirty = false;
        /// It may be serving a layout.
        bool admitted = false;
        /// It has been told that no other store can make the file grow.
        bool knows_size = false;
        bool fence_due = false;
        /// The fence is for a layout that its client did not give back.
        bool serves_revoked = false;
        /// Its store has lost the object, or cannot read it.
        bool damaged = false;
        /// A mirror that may have writes only in memory.
        bool unsynced = false;
        /// The run of its data server that took them.
        control::BootId unsynced_in{};
        /// Of mirrors that may differ, this one has been made equal to the one that is read.
        bool equalized = false;
        Serial last_grant{};
        Instant admitted_at{};

        void end_admission() {
            admitted = knows_size = serves_revoked = false;
            fence_due = fence_due && dirty;
        }
    };

    StoreId store{};
    Standing standing = Standing::current;
    /// See Stripes.
    std::uint64_t positions = 0;
    /// Set once the object exists: a length that it has had on the disk.
    std::optional<std::uint64_t> min_length;
    std::uint64_t used_bytes = 0;
    /// Of the last write that the file's attributes reflect.
    std::int64_t stamp = 0;
    /// A truncate that the store has yet to acknowledge. Until then the share is not used.
    std::optional<std::uint64_t> cut;
    Activity activity;

    [[nodiscard]] bool is_current() const { return standing == Standing::current; }
    [[nodiscard]] bool is_dirty() const { return activity.dirty; }
    [[nodiscard]] bool is_owed_something() const { return cut || activity.fence_due; }
    [[nodiscard]] bool is_unsettled() const { return activity.dirty || activity.fence_due; }
    [[nodiscard]] bool is_lost_from(const control::ObjectState& state) const {
        return min_length && (!state.exists || state.length < *min_length);
    }
    [[nodiscard]] bool may_have_object() const { return min_length || cut || activity.dirty || !is_current(); }

    static void fields(auto& io, auto& self) {
        io(self.store, self.standing, self.positions, self.min_length, self.used_bytes, self.stamp, self.cut);
        io.require(self.standing <= Standing::retired);
    }
};

/// Where a file's bytes are: the record that is kept with its placeholder. See docs/formats.md.
struct Placement {
    enum class Kind : std::uint32_t { striped = 1, mirrored = 2 };

    /// Ties the record to one inode, so that a copy of it names nothing.
    struct Owner {
        std::uint64_t inode = 0;
        std::int64_t born_nanoseconds = 0;

        [[nodiscard]] static Owner of(const nfs4::fs::Stat& stat);
        friend bool operator==(const Owner&, const Owner&) = default;
        static void fields(auto& io, auto& self) { io(self.inode, self.born_nanoseconds); }
    };

    ObjectId object{};
    Owner owner;
    Kind kind = Kind::striped;
    std::uint32_t unit_bytes = mebibyte;
    std::uint32_t width = 1;
    std::uint32_t copies = 1;
    std::uint64_t size = 0;
    /// While the record is as this incarnation created it, writes need no entry in the journal: a later incarnation
    /// asks the stores anyway.
    Incarnation fresh_in{};
    /// Every current mirror has every acknowledged write, but they may differ in others.
    bool unequal = false;
    std::vector<Share> shares;

    [[nodiscard]] bool is_mirrored() const { return kind == Kind::mirrored; }
    [[nodiscard]] Stripes stripes_of(const Share& share) const { return {unit_bytes, width, share.positions}; }
    [[nodiscard]] Share* find(StoreId store);
    [[nodiscard]] std::size_t current_count() const;
    /// Of one copy.
    [[nodiscard]] std::uint64_t used_bytes() const;

    static void fields(auto& io, auto& self) {
        io(self.object, self.owner, self.kind, self.unit_bytes, self.width, self.copies, self.size, self.fresh_in,
           self.unequal, self.shares);
        io.require((self.kind == Kind::striped || self.kind == Kind::mirrored) && self.unit_bytes > 0 &&
                   self.width > 0 && self.width <= Stripes::max_width);
    }
};

/// Signs records twice, and accepts either tag. So files outlive a new cluster key, or a lost state directory.
class PlacementCodec {
public:
    PlacementCodec(const Mac& cluster_key, Bytes own_secret) : cluster_(cluster_key), own_(own_secret, "placement") {}

    [[nodiscard]] std::vector<std::byte> encode(const Placement& placement) const;
    /// Whose record it claims to be. Nothing is checked.
    [[nodiscard]] static ObjectId peek_object(Bytes record);
    /// Fails with the cause.
    [[nodiscard]] Result<Placement, std::string_view> decode(Bytes record) const;

private:
    Mac cluster_;
    Mac own_;
};

}  // namespace sluice::pnfs::metadata
