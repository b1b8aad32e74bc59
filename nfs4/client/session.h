#pragma once

#include <string>

#include "nfs4/client/back_channel.h"
#include "nfs4/client/channel.h"

namespace sluice::nfs4::client {

struct SessionOptions {
    /// Names the client to the server. Empty makes up a new client.
    std::string owner;
    /// Changing it tells the server that the client has restarted.
    Verifier boot{};
    std::uint32_t exchange_flags = 0;
    std::uint32_t slots = 64;
    /// Without a handler the session has no back channel.
    CallbackHandler on_callback;
    std::uint32_t callback_slots = 16;
    /// The caller has state to reclaim, and sends RECLAIM_COMPLETE itself.
    bool reclaiming = false;
};

/// A client ID and one session on one connection. One thread at a time uses it. Calls allocate nothing.
///
///     TRY_LET(data, session.call(PutFh{handle}, Read{stateid, 0, 4096}));            // blocking
///
///     while (session.has_free_slot()) TRY(session.send(tag, PutFh{handle}, Read{...}));  // pipelined
///     TRY_LET(done, session.receive());
///     TRY_LET(data, (done.results.read<PutFh, Read>()));
///
/// Results start after SEQUENCE's, and their views last until the next call that waits. Nothing is retried: once
/// is_broken(), open a new session.
class Session {
public:
    struct Completion {
        std::uint64_t tag = 0;
        Results results;
    };

    [[nodiscard]] static NfsResult<Session> open(Channel channel, SessionOptions options = {});
    /// Ends the session and the client ID. Without it the server keeps them for a lease.
    NfsResult<> close();

    /// Sends the operations and waits. Replies to earlier send()s that arrive meanwhile are dropped.
    template <class... Operation>
    Results run(const Operation&... operations) {
        const auto sent = send(blocking_tag, operations...);
        return sent ? wait_for(blocking_tag) : Results(sent.error().status);
    }

    /// The same, for the last operation's result alone.
    template <class... Operation>
    NfsResult<LastResponse<Operation...>> call(const Operation&... operations) {
        return run(operations...).template read<Operation...>();
    }

    /// Queues the operations, which go out at the next receive() or poll(). Fails with DELAY if no slot is free.
    template <class... Operation>
    NfsResult<> send(std::uint64_t tag, const Operation&... operations) {
        TRY_LET(compound, begin());
        return submit(tag, compound.add(operations...));
    }

    /// send() in two halves, for operations that are chosen at run time.
    NfsResult<Compound> begin();
    NfsResult<> submit(std::uint64_t tag, const Compound& compound);

    NfsResult<Completion> receive();
    /// Answers callbacks; gives nothing if no reply came within `patience`.
    std::optional<Completion> poll(std::chrono::milliseconds patience);

    /// Moves to another connection to the same server. Nothing may be outstanding.
    NfsResult<> reconnect(Channel channel);

    [[nodiscard]] bool has_free_slot() const { return !free_slots_.empty(); }
    [[nodiscard]] std::size_t outstanding() const { return slots_.size() - free_slots_.size(); }
    /// The connection or the session is gone.
    [[nodiscard]] bool is_broken() const { return lost_ || channel_.fault(); }

    [[nodiscard]] Channel& channel() { return channel_; }
    [[nodiscard]] ClientId client_id() const { return client_; }
    [[nodiscard]] const CreateSessionResult& granted() const { return granted_; }
    /// EXCHANGE_ID's.
    [[nodiscard]] std::uint32_t server_flags() const { return server_flags_; }
    /// The latest SEQUENCE's.
    [[nodiscard]] std::uint32_t status_flags() const { return status_flags_; }

private:
    struct Slot {
        std::uint32_t next_sequence = 1;
        std::optional<rpc::Xid> xid;
        std::uint64_t tag = 0;
    };

    static constexpr std::uint64_t blocking_tag = UINT64_MAX;

    explicit Session(Channel channel) : channel_(std::move(channel)) {}
    NfsResult<> create(SessionOptions& options);
    void listen_for_callbacks();
    Results wait_for(std::uint64_t tag);
    NfsResult<Completion> complete(Channel::Reply& reply);

    Channel channel_;
    ClientId client_{};
    CreateSessionResult granted_;
    std::uint32_t server_flags_ = 0;
    std::uint32_t status_flags_ = 0;
    std::vector<Slot> slots_;
    std::vector<std::uint32_t> free_slots_;
    std::uint32_t highest_used_slot_ = 0;
    bool lost_ = false;
    std::unique_ptr<BackChannel> back_channel_;
};

}  // namespace sluice::nfs4::client
