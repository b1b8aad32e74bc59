#include "daemon/commands/commands.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "daemon/commands/reports.h"
#include "nfs4/ops/server.h"
#include "pnfs/roles.h"
#include "transport/rpc/server.h"

namespace sluice::daemon {
namespace {

using nfs4::state::ClientReport;
using reports::Json;

Json list_of(const auto& items, auto describe) {
    Json list = Json::array();
    for (const auto& item : items) list.push_back(describe(item));
    return list;
}

/// By id or by address. Owners are the clients' own text, so one could pose as another's name.
std::vector<ClientReport> find_clients(const nfs4::ops::Server& nfs, const std::string& name) {
    const std::optional<Address> host = Address::parse(name);
    std::vector<ClientReport> clients = nfs.clients();
    std::erase_if(clients, [&](const ClientReport& client) {
        return reports::client_name(client.id) != name && !(host && host->same_host(client.address));
    });
    if (!clients.empty()) return clients;
    throw std::runtime_error(fmt::format("there is no client \"{}\"; give an id or an address from `clients`", name));
}

Json evict(const Instance& instance, const std::string& name) {
    nfs4::ops::Server& nfs = instance.nfs();
    Json evicted = Json::array();
    for (const ClientReport& client : find_clients(nfs, name)) {
        if (!nfs.evict(client.id)) continue;
        log::info("the administrator evicted client {} at {}", reports::client_name(client.id), client.address.host());
        evicted.push_back(reports::client(client));
    }
    instance.roles().finish_fencing();
    return evicted;
}

template <class T>
T or_throw(pnfs::Roles::Answer<T> answer) {
    if (!answer) throw std::runtime_error(answer.error());
    if constexpr (!std::is_void_v<T>) return *std::move(answer);
}

Json drain(pnfs::Roles& roles, const admin::Request& request) {
    or_throw(request.procedure == admin::Procedure::drain ? roles.drain(request.subject)
                                                          : roles.cancel_drain(request.subject));
    return list_of(roles.data_servers(), reports::data_server);
}

Json adopt(pnfs::Roles& roles, const std::string& path) {
    const pnfs::AdoptionReport report = or_throw(roles.adopt(path));
    return {{"adopted", report.adopted}, {"copies", report.copies}};
}

Json ping(const Instance& instance, const admin::Request& request, const admin::Abandoned& abandoned) {
    nfs4::ops::Server& nfs = instance.nfs();
    const auto clients = request.subject.empty() ? nfs.clients() : find_clients(nfs, request.subject);
    if (clients.empty()) throw std::runtime_error("there is no client to ping");

    // Twice the largest window, so that the scheduler has the next ones while this thread wakes.
    PingPlan plan{.count = std::min(request.count, admin::max_ping_count),
                  .depth = 2 * instance.settings().rdma.callback_credits};
    for (const ClientReport& client : clients) {
        if (client.has_callback_path) plan.clients.push_back(client.id);
    }
    const auto tallies = ping_clients(plan, std::bind_front(&nfs4::ops::Server::ping, &nfs), abandoned);
    auto next_tally = tallies.begin();
    return list_of(clients, [&](const ClientReport& client) {
        return reports::ping(client, plan.count, client.has_callback_path ? *next_tally++ : PingTally{});
    });
}

}  // namespace

admin::Answer Commands::operator()(const admin::Request& request, const admin::Abandoned& abandoned) const try {
    const auto run = [&]() -> Json {
        using enum admin::Procedure;
        switch (request.procedure) {
            case status: return reports::status(instance_);
            case clients: return list_of(instance_.nfs().clients(), reports::client);
            case connections: return list_of(instance_.rpc().connections(), reports::connection);
            case limits: return reports::limits(instance_.settings().rdma);
            case reload: return {{"needs_restart", reload_()}};
            case evict: return daemon::evict(instance_, request.subject);
            case ping: return daemon::ping(instance_, request, abandoned);
            case data_servers: return list_of(instance_.roles().data_servers(), reports::data_server);
            case layout: return reports::layout(or_throw(instance_.roles().layout(request.subject)));
            case drain:
            case undrain: return daemon::drain(instance_.roles(), request);
            case adopt: return daemon::adopt(instance_.roles(), request.subject);
        }
        throw std::runtime_error("there is no such command");
    };
    return run().dump(-1, ' ', false, Json::error_handler_t::replace);
} catch (const std::exception& error) {
    return fail(std::string(error.what()));
}

}  // namespace sluice::daemon
