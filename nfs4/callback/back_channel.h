#pragma once

#include <map>
#include <string>

#include "nfs4/callback/backlog.h"

namespace sluice::nfs4::callback {

/// One session's back channel: its slots, its connections, and CB_COMPOUND on the wire. Not thread-safe.
class BackChannel {
public:
    struct Route {
        rpc::ConnectionId connection;
        rpc::Xid xid;
        friend bool operator==(const Route&, const Route&) = default;
    };

    /// A callback keeps its slot and sequence number until CB_SEQUENCE has succeeded, so whatever is sent again after
    /// a lost connection is a true retry (RFC 8881 2.10.6.2).
    struct Slot {
        std::uint32_t sequence = 1;
        PendingPtr pending;
        /// Empty while the callback waits to be sent again.
        std::optional<Route> route;
        Instant sent_at;
    };

    struct Answer {
        enum class Kind {
            /// The operation ran, and the slot is free.
            final,
            /// It ran before, and the client has not kept the result.
            forgotten,
            /// The client did not take the call; it stays in its slot.
            not_taken,
        };
        Kind kind;
        Status status = Status::ok;
        xdr::Decoder results;
    };

    enum class Health {
        good,
        /// The client rejects the program or the credential.
        refused,
        /// The two ends disagree about a slot, which only a new session cures.
        faulty,
    };

    BackChannel(const SessionId& id, std::uint32_t minor_version, const ChannelAttributes& limits,
                std::uint32_t prompt_slot);

    void set_security(std::uint32_t program, const CallbackSecurityList& offered);
    [[nodiscard]] const SessionId& id() const { return id_; }
    [[nodiscard]] Health health() const { return health_; }
    /// Whether it has all that it needs to send, apart from a connection.
    [[nodiscard]] bool is_usable() const { return has_credential_ && !slots_.empty() && health_ != Health::faulty; }

    [[nodiscard]] std::span<Slot> slots() { return slots_; }
    [[nodiscard]] Slot* slot_to_resend();
    [[nodiscard]] Slot* free_slot();
    [[nodiscard]] Slot* slot_sent_by(Route route);
    /// A CB_RECALL_SLOT that changes nothing, to which a client reacts with a SEQUENCE.
    [[nodiscard]] PendingPtr make_prompt(Instant now) const;

    /// Writes the slot's callback. Writes nothing, and returns false, if it exceeds the session's limits.
    [[nodiscard]] bool encode(const Slot& slot, rpc::Xid xid, xdr::Encoder& message) const;
    /// Reads the reply, and moves the slot's sequence number on if the client has.
    [[nodiscard]] Answer decode(Slot& slot, Result<xdr::Decoder> reply);

    std::map<rpc::ConnectionId, std::weak_ptr<rpc::Connection>> connections;
    bool was_bound = false;
    /// The client did not take a call, so nothing is sent until the next tick.
    bool resting = false;
    /// When the prompt went out whose SEQUENCE has not come yet.
    std::optional<Instant> prompted_at;
    /// Prompts have failed: the client is asked to bind all its connections again.
    bool wants_rebind = false;

private:
    [[nodiscard]] std::uint32_t index_of(const Slot& slot) const { return &slot - slots_.data(); }
    [[nodiscard]] Answer sequence_failed(Slot& slot, Status status);

    SessionId id_;
    std::uint32_t minor_version_;
    ChannelAttributes limits_;
    std::uint32_t prompt_slot_;
    std::vector<Slot> slots_;
    std::size_t usable_slots_;
    Health health_ = Health::good;

    std::uint32_t program_ = 0;
    bool has_credential_ = false;
    rpc::Credential credential_;  // without its machine name, which is a view
    std::string machine_;
};

}  // namespace sluice::nfs4::callback
