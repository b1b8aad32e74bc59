#pragma once

#include "nfs4/ops/shared.h"
#include "nfs4/state/change_guard.h"

namespace sluice::nfs4::state {
struct WriterQuery;
}

namespace sluice::nfs4::ops {

/// What a file handle stands for, with the current stateid that goes with it (RFC 8881 16.2.3.1).
struct Target {
    /// The directory of exports, a file of an export, or an object of this data server's store.
    enum class Kind { none, root, node, object };

    Kind kind = Kind::none;
    Bytes handle;
    fs::NodeRef node;
    std::shared_ptr<FileData> object;
    Stateid stateid = invalid_stateid;

    [[nodiscard]] static Target root();
    [[nodiscard]] static Target of(fs::NodeRef node);
};

/// One COMPOUND as its operations see it. One thread at a time uses it.
struct Compound {
    Compound(Shared& shared, rpc::Call& rpc_call) : server(shared), call(rpc_call), reply(rpc_call.reply) {}

    [[nodiscard]] const Peer& peer() const { return call.connection->peer(); }
    [[nodiscard]] state::Principal principal() const;
    [[nodiscard]] fs::Caller caller_for(const fs::Node& node) const;
    [[nodiscard]] state::Client& client() const { return *origin.client; }
    [[nodiscard]] bool may_block() const { return blocking == Blocking::allowed; }
    /// Bytes that the reply may still grow by.
    [[nodiscard]] std::size_t room() const { return reply_limit - std::min(reply_limit, reply.position()); }
    /// What a result must leave free: the next operation's number and status, and SETATTR's empty bitmap.
    [[nodiscard]] std::size_t room_for_next_failure() const { return index + 1 < operations ? 3 * xdr::unit : 0; }

    /// Checks a stateid against this client and the file of `target`.
    [[nodiscard]] NfsResult<state::StateRef> state_of(const Stateid& stateid, const Target& target) const;
    /// The same for the current file and one kind of state.
    template <class T>
    [[nodiscard]] NfsResult<std::shared_ptr<T>> state_of(const Stateid& stateid) const {
        return state_of(stateid, current).and_then(state::expect<T>);
    }

    /// Null for a file that holds its own bytes.
    [[nodiscard]] NfsResult<std::shared_ptr<DistributedFile>> distributed(const fs::NodeRef& node) const;
    [[nodiscard]] NfsResult<fs::Stat> stat(const fs::NodeRef& node) const;
    [[nodiscard]] NfsResult<state::ChangeGuard> guard(const fs::Node& node, state::ChangeGuard::Change change = {});

    /// Fails with a status that the protocol follows with `body`.
    template <class Body>
    [[nodiscard]] auto refuse(Status status, const Body& body) {
        failure_body = xdr::encode(body);
        return fail(Error(status));
    }

    Shared& server;
    rpc::Call& call;
    xdr::Encoder& reply;
    Blocking blocking = Blocking::forbidden;
    Instant started;
    /// Set only until the call first leaves the reactor: after a wait or a lease, older readings will not do.
    fs::Asked asked;
    std::uint32_t minor_version = 0;
    std::uint32_t operations = 0;
    /// Of the operation that is running.
    std::uint32_t index = 0;
    std::size_t bytes_read = 0;

    Target current;
    Target saved;
    state::Origin origin;
    std::shared_ptr<state::WriterQuery> writer_query;
    std::vector<std::byte> failure_body;

    // Set by SEQUENCE.
    state::SessionRef session;
    state::Session::Admission admission;
    bool cache_this = false;
    std::size_t reply_limit = SIZE_MAX;
};

// Each gives the target's node if it is of the kind named, and otherwise the error that RFC 8881 15.2 lists.
[[nodiscard]] NfsResult<> require_handle(const Target& target);
/// The directory of exports cannot be changed, so here it gives ROFS.
[[nodiscard]] NfsResult<fs::Node*> any_node(const Target& target);
[[nodiscard]] NfsResult<fs::Node*> directory(const Target& target);
[[nodiscard]] NfsResult<fs::Node*> regular_file(const Target& target);

[[nodiscard]] NfsResult<> require_writable(const fs::Node& node);
[[nodiscard]] NfsResult<> check_name(std::string_view name);

/// A write by a user takes these bits away. A layout would hide who wrote, and Linux would not notice the new mode
/// under a write delegation, so such a file is written with neither.
[[nodiscard]] inline bool is_set_id(mode_t mode) {
    return (mode & (S_ISUID | S_ISGID)) != 0;
}

[[nodiscard]] inline ChangeInfo change_info(const fs::Change& change) {
    return {change.atomic, change.before, change.after};
}

}  // namespace sluice::nfs4::ops
