#include "daemon/bench/connection.h"

#include <fmt/core.h>
#include <unistd.h>

#include <thread>

#include "transport/tcp/requester.h"
#include "transport/verbs/connect.h"

namespace sluice::bench {
namespace {

constexpr std::chrono::milliseconds retry_pause{100};
// Longer than any usual grace period.
constexpr std::chrono::seconds retry_limit{120};

Result<std::unique_ptr<rpc::Requester>> open_transport(const Plan& plan) {
    if (plan.rdma) return verbs::connect(plan.server);
    // Privileged ports are few and need a capability; an export that does not demand one takes any.
    auto privileged = tcp::connect(plan.server, {.privileged_port = true});
    return privileged ? std::move(privileged) : tcp::connect(plan.server);
}

}  // namespace

Session connect(const Plan& plan, std::uint32_t slots) {
    auto requester = open_transport(plan);
    if (!requester) {
        throw std::system_error(
            std::make_error_code(requester.error()),
            fmt::format("connecting to {} over {}", plan.server.to_string(), plan.rdma ? "RDMA" : "TCP"));
    }
    nfs4::client::Channel channel(std::move(*requester));
    channel.act_as(::geteuid(), ::getegid());
    return must(Session::open(std::move(channel), {.slots = slots}), "opening a session");
}

void give_up(std::string_view doing, nfs4::Status status) {
    using enum nfs4::Status;
    std::string_view hint;
    switch (status) {
        case io: hint = " (an I/O error, or the connection failed)"; break;
        case noent: hint = " (there is no such folder, or it is not exported to this host)"; break;
        case perm:
        case access: hint = " (denied: is the folder writable, and may this host and port use it?)"; break;
        case rofs: hint = " (the folder is read-only)"; break;
        default: break;
    }
    throw std::runtime_error(fmt::format("{}: NFS error {}{}", doing, static_cast<std::uint32_t>(status), hint));
}

void pipeline(Session& session, std::uint64_t count,
              const std::function<void(std::uint64_t index, nfs4::client::Compound&)>& add,
              const std::function<void(std::uint64_t index, Results&)>& read) {
    const auto send = [&](std::uint64_t index) {
        auto compound = must(session.begin(), "starting a call");
        add(index, compound);
        must(session.submit(index, compound), "sending a call");
    };
    std::chrono::milliseconds waited{};
    for (std::uint64_t sent = 0; sent < count || session.outstanding() > 0;) {
        while (sent < count && session.has_free_slot()) send(sent++);
        auto [index, results] = must(session.receive(), "waiting for a reply");
        if (is_temporary(results.status()) && waited < retry_limit) {
            std::this_thread::sleep_for(retry_pause);
            waited += retry_pause;
            send(index);
        } else {
            read(index, results);
        }
    }
}

}  // namespace sluice::bench
