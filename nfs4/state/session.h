#pragma once

#include "nfs4/state/client.h"
#include "nfs4/state/limits.h"

namespace sluice::nfs4::state {

/// A session's fore channel: slots with their cached replies, and the connections bound to it (RFC 8881 2.10).
class Session : public std::enable_shared_from_this<Session> {
public:
    /// What a true retry has in common with its original.
    struct Fingerprint {
        Principal principal;
        std::uint32_t operations = 0;
        bool cache_this = false;
        /// A lone SEQUENCE has no later operation to carry RETRY_UNCACHED_REP.
        [[nodiscard]] bool is_cached() const { return cache_this || operations == 1; }
        friend bool operator==(const Fingerprint&, const Fingerprint&) = default;
    };

    struct Admission {
        enum class Kind { fresh, cached_retry, uncached_retry };
        Kind kind = Kind::fresh;
        bool keeps_reply = false;
        std::uint32_t highest_slot = 0;
        std::uint32_t target_highest_slot = 0;
        std::vector<std::byte> cached_reply;
    };

    /// Leaves a credit over for callback replies, which otherwise could wait behind calls that wait for them.
    [[nodiscard]] static std::uint32_t slots_for(std::uint32_t credits);

    Session(const SessionId& session_id, ClientRef owner, const ChannelAttributes& attributes);

    /// A fresh call holds its slot until finish(). `credits` are those of the connection that carried it.
    NfsResult<Admission> admit(const Sequence& sequence, const Fingerprint& fingerprint, std::uint32_t credits,
                               Origin& origin);
    /// An empty `reply` is not cached.
    void finish(std::uint32_t slot, Bytes reply);
    /// Gives back its room at once, although calls and connections may go on referring to it.
    void destroy();

    NfsResult<> bind(rpc::Connection& connection);
    [[nodiscard]] bool is_bound(const rpc::Connection& connection) const;
    /// Of its connections. One that has closed counts until another is bound.
    [[nodiscard]] std::vector<Peer> peers() const;

    const SessionId id;
    const ClientRef client;
    const ChannelAttributes fore;
    std::atomic<bool> destroyed{false};
    /// Calls that are waiting for a recall.
    std::atomic<std::uint32_t> parked_calls{0};

private:
    /// Each has its own mutex, so that calls on several connections share none. Two are locked in the order of their
    /// numbers, and the session's mutex after them.
    struct alignas(64) Slot {
        std::mutex mutex;
        std::uint32_t sequence = 0;
        bool used = false;
        bool busy = false;
        bool awaited = false;
        Fingerprint fingerprint;
        std::vector<std::byte> reply;
        /// The reply's capacity, which changes only when it outgrows all earlier ones.
        Charge reply_bytes;
    };

    struct Bound {
        std::weak_ptr<rpc::Connection> connection;
        Peer peer;
    };

    void grow_to(std::size_t count);
    /// Frees the replies of slots that the client says it does not use. Returns whether there is room for one more.
    bool make_room_for_reply(std::uint32_t highest_slot);
    void forget_replies_from(std::size_t first_slot);

    mutable std::mutex mutex_;
    Charge place_;
    /// The first `slot_count_` exist, and never move.
    std::array<std::unique_ptr<Slot>, limits::slots_per_session> slots_;
    std::atomic<std::size_t> slot_count_{0};
    std::vector<Bound> connections_;
    Signal slot_finished_;
};

using SessionRef = std::shared_ptr<Session>;

}  // namespace sluice::nfs4::state
