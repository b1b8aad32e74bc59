#pragma once

#include <functional>
#include <memory>

#include "base/clock.h"
#include "base/quota.h"
#include "nfs4/proto/callback.h"
#include "nfs4/proto/session.h"
#include "transport/rpc/connection.h"
#include "transport/xdr/decoder.h"
#include "transport/xdr/encoder.h"

namespace sluice::nfs4::callback {

/// The call whose reply created the state that a callback is about (RFC 8881 2.10.6.3).
struct ReferringCall {
    SessionId session{};
    ReferringSlot slot;
    friend bool operator==(const ReferringCall&, const ReferringCall&) = default;
};

/// One operation for a client, to follow a CB_SEQUENCE.
struct Callback {
    enum class Urgency { recall, notice };

    template <class Operation>
    static Callback of(const Operation& operation, Urgency urgency) {
        return {.operation = xdr::encode(Operation::op, operation), .urgency = urgency};
    }

    /// The operation's number and arguments. Empty sends CB_SEQUENCE alone, as a ping. One that equals a callback
    /// still in the queue merges with it, pings excepted.
    std::vector<std::byte> operation;
    Urgency urgency = Urgency::notice;
    std::optional<ReferringCall> referring;
    /// Asked before each attempt; false drops the callback. It must be quick and take no lock.
    std::function<bool()> still_wanted;
    /// Called once, with no lock held and where it must not block: with the operation's status and results, or with
    /// cb_path_down if the callback was dropped, or unanswered for a lease. DELAY is retried and never reported.
    std::function<void(Status, xdr::Decoder& results)> done;
};

/// One client's callbacks. They wait here, whatever happens to sessions and connections, until the scheduler of a
/// connection that is bound to a back channel draws them. Any thread may call, and nothing blocks.
class CallbackQueue {
public:
    /// What waits here counts against `shared` too.
    CallbackQueue(const Clock& clock, Duration lease, QuotaRef shared = nullptr);
    /// Drops what is left.
    ~CallbackQueue();

    /// `prompt_slot` is the fore channel's highest slot, for the CB_RECALL_SLOT that prompts a forward call.
    void add_session(const SessionId& session, std::uint32_t minor_version, const ChannelAttributes& back,
                     std::uint32_t prompt_slot);
    /// Copies the first flavor that it can use.
    void set_security(const SessionId& session, std::uint32_t program, const CallbackSecurityList& security);
    void bind(const SessionId& session, rpc::Connection& connection);
    void unbind(const SessionId& session, rpc::ConnectionId connection);
    void remove_session(const SessionId& session);

    /// Never calls `done` itself, so the caller may hold locks. Returns false, and drops the callback without a
    /// word, if the queue is at its bound.
    [[nodiscard]] bool submit(Callback callback);

    /// Whether a callback could be sent now.
    [[nodiscard]] bool has_path() const;
    /// SEQUENCE's flags about the back channel. Call it for every SEQUENCE: it is cheap, and it is how the queue
    /// learns that a prompt has taken effect.
    [[nodiscard]] std::uint32_t sequence_flags(const SessionId& session) const;
    [[nodiscard]] std::size_t queued() const;
    /// Retries and time-outs. Call it a few times a second.
    void tick();

private:
    class Impl;
    std::shared_ptr<Impl> impl_;
};

}  // namespace sluice::nfs4::callback
