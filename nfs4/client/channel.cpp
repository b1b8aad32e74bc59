#include "nfs4/client/channel.h"

namespace sluice::nfs4::client {

Channel::Channel(std::unique_ptr<rpc::Requester> requester, std::uint32_t minor_version,
                 std::chrono::milliseconds timeout)
    : requester_(std::move(requester)),
      header_{.program = rpc_program,
              .version = rpc_version,
              .procedure = compound_procedure,
              .credential = {.flavor = rpc::Flavor::sys, .sys = {.machine = "sluice"}}},
      minor_version_(minor_version),
      timeout_(timeout) {}

void Channel::act_as(std::uint32_t uid, std::uint32_t gid, std::span<const std::uint32_t> groups) {
    rpc::AuthSys& user = header_.credential.sys;
    groups = groups.first(std::min(groups.size(), user.groups.capacity()));
    user.uid = uid;
    user.gid = gid;
    user.groups.assign(groups.begin(), groups.end());
}

Results Channel::run_built(const Compound& compound) {
    const auto xid = submit(compound);
    if (!xid) return Results(xid.error().status);
    while (const auto reply = receive()) {
        if (reply->xid == *xid) return reply->results;
    }
    return Results(Status::io);
}

NfsResult<rpc::Xid> Channel::submit(const Compound& compound) {
    if (fault_) return fail(Status::io);
    const auto xid = requester_->submit(compound.reply_bound());
    if (xid) return *xid;
    fault_ = xid.error();
    return fail(Status::io);
}

NfsResult<Channel::Reply> Channel::receive() {
    if (const auto reply = poll(timeout_)) return *reply;
    if (!fault_) fault_ = std::errc::timed_out;
    return fail(Status::io);
}

std::optional<Channel::Reply> Channel::poll(std::chrono::milliseconds patience) {
    if (fault_) return std::nullopt;
    const auto reply = requester_->poll(patience);
    if (reply && reply->results) return Reply{reply->xid, Results(*reply->results, reply->placed)};
    if (reply) {
        fault_ = reply->results.error();
    } else if (reply.error() != std::errc::timed_out) {
        fault_ = reply.error();
    }
    return std::nullopt;
}

}  // namespace sluice::nfs4::client
