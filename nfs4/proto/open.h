#pragma once

#include "nfs4/proto/attributes.h"

/// Opens, delegations and byte-range locks (RFC 8881 9, 10).
namespace sluice::nfs4 {

namespace share {
inline constexpr std::uint32_t read = 0x1;
inline constexpr std::uint32_t write = 0x2;
inline constexpr std::uint32_t both = read | write;
// What the client wants by way of a delegation travels in the access word.
inline constexpr std::uint32_t want_mask = 0xff00;
inline constexpr std::uint32_t want_read_delegation = 0x100;
inline constexpr std::uint32_t want_write_delegation = 0x200;
inline constexpr std::uint32_t want_any_delegation = 0x300;
inline constexpr std::uint32_t want_no_delegation = 0x400;
inline constexpr std::uint32_t want_cancel = 0x500;
inline constexpr std::uint32_t want_hints = 0x330000;  // RFC 8881 18.16.3, RFC 9754
}  // namespace share

namespace open_flag {
inline constexpr std::uint32_t posix_locks = 0x4;
inline constexpr std::uint32_t may_notify_lock = 0x20;
}  // namespace open_flag

enum class CreateMode : std::uint32_t { unchecked, guarded, exclusive, exclusive_with_attributes };
enum class Claim : std::uint32_t {
    name,
    previous,
    delegated_name,
    previously_delegated_name,
    handle,
    delegated_handle,
    previously_delegated_handle
};
enum class DelegationType : std::uint32_t { none, read, write, none_with_reason };
enum class WhyNoDelegation : std::uint32_t { not_wanted = 0, contention = 1, resource = 2, cancelled = 7 };

struct CreateHow {
    CreateMode mode{};
    Attributes attributes;
    Verifier verifier{};

    static void fields(auto& io, auto& self) {
        io(self.mode);
        io.require(self.mode <= CreateMode::exclusive_with_attributes);
        if (self.mode >= CreateMode::exclusive) io(self.verifier);
        if (self.mode != CreateMode::exclusive) io(self.attributes);
    }
};

struct OpenClaim {
    [[nodiscard]] bool by_name() const { return kind != Claim::previous && kind < Claim::handle; }
    [[nodiscard]] bool by_delegation() const {
        return kind == Claim::delegated_name || kind == Claim::delegated_handle;
    }

    Claim kind{};
    std::string_view name;
    Stateid delegation;
    DelegationType reclaimed{};

    static void fields(auto& io, auto& self) {
        io(self.kind);
        io.require(self.kind <= Claim::previously_delegated_handle);
        if (self.kind == Claim::previous) io(self.reclaimed);
        if (self.by_delegation()) io(self.delegation);
        if (self.by_name()) io(self.name);
    }
};

struct OpenDelegation {
    DelegationType type{};
    Stateid stateid;
    bool recalled = false;
    std::uint32_t limit_kind = 1;
    std::uint64_t size_limit = 0;
    Ace permissions;
    WhyNoDelegation why_not{};
    bool will_offer_later = false;

    static void fields(auto& io, auto& self) {
        io(self.type);
        if (self.type == DelegationType::none_with_reason) {
            io(self.why_not);
            if (self.why_not == WhyNoDelegation::contention || self.why_not == WhyNoDelegation::resource) {
                io(self.will_offer_later);
            }
        } else if (self.type != DelegationType::none) {
            io(self.stateid, self.recalled);
            if (self.type == DelegationType::write) io(self.limit_kind, self.size_limit);
            io(self.permissions);
        }
    }
};

struct OpenResult {
    Stateid stateid;
    ChangeInfo change;
    std::uint32_t flags = 0;
    Bitmap attributes_set;
    OpenDelegation delegation;
    static void fields(auto& io, auto& self) {
        io(self.stateid, self.change, self.flags, self.attributes_set, self.delegation);
    }
};

struct Open {
    static constexpr auto op = Op::open;
    using Response = OpenResult;
    std::uint32_t unused_seqid = 0;
    std::uint32_t access = 0;
    std::uint32_t deny = 0;
    StateOwner owner;
    std::optional<CreateHow> create;
    OpenClaim claim;
    static void fields(auto& io, auto& self) {
        io(self.unused_seqid, self.access, self.deny, self.owner, self.create, self.claim);
    }
};

struct OpenDowngrade {
    static constexpr auto op = Op::open_downgrade;
    using Response = Stateid;
    Stateid stateid;
    std::uint32_t unused_seqid = 0;
    std::uint32_t access = 0;
    std::uint32_t deny = 0;
    static void fields(auto& io, auto& self) { io(self.stateid, self.unused_seqid, self.access, self.deny); }
};

struct Close {
    static constexpr auto op = Op::close;
    using Response = Stateid;
    std::uint32_t unused_seqid = 0;
    Stateid stateid;
    static void fields(auto& io, auto& self) { io(self.unused_seqid, self.stateid); }
};

struct DelegReturn {
    static constexpr auto op = Op::delegreturn;
    using Response = Nothing;
    Stateid stateid;
    static void fields(auto& io, auto& self) { io(self.stateid); }
};

struct FreeStateid {
    static constexpr auto op = Op::free_stateid;
    using Response = Nothing;
    Stateid stateid;
    static void fields(auto& io, auto& self) { io(self.stateid); }
};

struct TestStateid {
    static constexpr auto op = Op::test_stateid;
    using Response = std::vector<Status>;
    std::vector<Stateid> stateids;
    static void fields(auto& io, auto& self) { io(self.stateids); }
};

enum class LockType : std::uint32_t { read = 1, write, read_waiting, write_waiting };

/// Follows the status DENIED.
struct LockDenied {
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    LockType type{};
    StateOwner owner;
    static void fields(auto& io, auto& self) { io(self.offset, self.length, self.type, self.owner); }
};

/// `stateid` is the open's for a new owner, and otherwise the lock's.
struct Lock {
    static constexpr auto op = Op::lock;
    using Response = Stateid;
    LockType type{};
    bool reclaim = false;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    bool new_owner = false;
    Stateid stateid;
    StateOwner owner;
    std::uint32_t unused_seqid = 0;

    static void fields(auto& io, auto& self) {
        io(self.type, self.reclaim, self.offset, self.length, self.new_owner);
        if (self.new_owner) io(self.unused_seqid);
        io(self.stateid, self.unused_seqid);
        if (self.new_owner) io(self.owner);
    }
};

struct LockTest {
    static constexpr auto op = Op::lockt;
    using Response = Nothing;
    LockType type{};
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    StateOwner owner;
    static void fields(auto& io, auto& self) { io(self.type, self.offset, self.length, self.owner); }
};

struct Unlock {
    static constexpr auto op = Op::locku;
    using Response = Stateid;
    LockType type{};
    std::uint32_t unused_seqid = 0;
    Stateid stateid;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    static void fields(auto& io, auto& self) {
        io(self.type, self.unused_seqid, self.stateid, self.offset, self.length);
    }
};

}  // namespace sluice::nfs4
