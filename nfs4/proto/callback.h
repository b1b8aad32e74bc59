#pragma once

#include "nfs4/proto/io.h"
#include "nfs4/proto/layout.h"

/// The operations that a server sends to a client (RFC 8881 20; RFC 7862 16).
namespace sluice::nfs4 {

enum class CallbackOp : std::uint32_t {
    getattr = 3,
    recall = 4,
    layoutrecall = 5,
    recall_any = 8,
    recall_slot = 10,
    sequence = 11,
    notify_lock = 13,
    offload = 15
};

struct ReferringSlot {
    std::uint32_t sequence = 0;
    std::uint32_t slot = 0;
    static void fields(auto& io, auto& self) { io(self.sequence, self.slot); }
    friend bool operator==(const ReferringSlot&, const ReferringSlot&) = default;
};

struct ReferringCalls {
    SessionId session{};
    xdr::List<ReferringSlot, 4> slots;
    static void fields(auto& io, auto& self) { io(self.session, self.slots); }
};

struct CbSequenceResult {
    SessionId session{};
    std::uint32_t sequence = 0;
    std::uint32_t slot = 0;
    std::uint32_t highest_slot = 0;
    std::uint32_t target_highest_slot = 0;
    static void fields(auto& io, auto& self) {
        io(self.session, self.sequence, self.slot, self.highest_slot, self.target_highest_slot);
    }
};

struct CbSequence {
    static constexpr auto op = CallbackOp::sequence;
    using Response = CbSequenceResult;
    SessionId session{};
    std::uint32_t sequence = 0;
    std::uint32_t slot = 0;
    std::uint32_t highest_slot = 0;
    bool cache_this = false;
    xdr::List<ReferringCalls, 4> referring;
    static void fields(auto& io, auto& self) {
        io(self.session, self.sequence, self.slot, self.highest_slot, self.cache_this, self.referring);
    }
};

struct CbGetAttr {
    static constexpr auto op = CallbackOp::getattr;
    using Response = Attributes;
    Bytes handle;
    Bitmap wanted;
    static void fields(auto& io, auto& self) { io(self.handle, self.wanted); }
};

struct CbRecall {
    static constexpr auto op = CallbackOp::recall;
    using Response = Nothing;
    Stateid stateid;
    bool truncate = false;
    Bytes handle;
    static void fields(auto& io, auto& self) { io(self.stateid, self.truncate, self.handle); }
};

/// Sluice recalls one file's layouts at a time.
struct CbLayoutRecall {
    static constexpr auto op = CallbackOp::layoutrecall;
    using Response = Nothing;
    LayoutType type{};
    IoMode mode{};
    bool changed = false;
    LayoutReturn::Scope scope = LayoutReturn::Scope::file;
    Bytes handle;
    std::uint64_t offset = 0;
    std::uint64_t length = to_the_end;
    Stateid stateid;
    static void fields(auto& io, auto& self) {
        io(self.type, self.mode, self.changed, self.scope, self.handle, self.offset, self.length, self.stateid);
    }
};

struct CbRecallAny {
    static constexpr auto op = CallbackOp::recall_any;
    using Response = Nothing;
    enum class Kind { read_delegation, write_delegation };

    std::uint32_t keep = 0;
    Bitmap kinds;
    static void fields(auto& io, auto& self) { io(self.keep, self.kinds); }
};

struct CbRecallSlot {
    static constexpr auto op = CallbackOp::recall_slot;
    using Response = Nothing;
    std::uint32_t target_highest_slot = 0;
    static void fields(auto& io, auto& self) { io(self.target_highest_slot); }
};

struct CbNotifyLock {
    static constexpr auto op = CallbackOp::notify_lock;
    using Response = Nothing;
    Bytes handle;
    StateOwner owner;
    static void fields(auto& io, auto& self) { io(self.handle, self.owner); }
};

struct CbOffload {
    static constexpr auto op = CallbackOp::offload;
    using Response = Nothing;
    Bytes handle;
    Stateid job;
    Status status{};
    CopyProgress progress;

    static void fields(auto& io, auto& self) {
        io(self.handle, self.job, self.status);
        if (self.status == Status::ok) {
            io(self.progress);
        } else {
            io(self.progress.count);
        }
    }
};

}  // namespace sluice::nfs4
