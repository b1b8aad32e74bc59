#include "nfs4/ops/server.h"

#include "nfs4/ops/compound_loop.h"
#include "nfs4/state/delegations.h"
#include "nfs4/state/layouts.h"

namespace sluice::nfs4::ops {

Server::Server(const Parts& parts) : shared_(std::make_unique<Shared>(parts)) {}

Server::~Server() {
    // The exports outlive the state, and a lease break holds on to a file of it.
    shared_->exports.stop_lease_breaks();
}

rpc::Outcome Server::serve(rpc::Call& call, Blocking blocking) {
    if (call.header.procedure != compound_procedure) return rpc::Outcome::no_such_procedure;
    if (!call.progress) call.progress = std::make_unique<CompoundLoop>();
    return static_cast<CompoundLoop&>(*call.progress).serve(*shared_, call, blocking);
}

void Server::tick() {
    shared_->state.tick();
    shared_->parking.tick();
    const Instant now = shared_->clock.now();
    if (now < shared_->next_sweep) return;
    shared_->next_sweep = now + std::chrono::seconds(1);
    shared_->copies.sweep();
    shared_->exports.sweep();
}

void Server::stop() {
    shared_->parking.close();
    shared_->copies.stop();
    shared_->state.settle();
}

bool Server::lists(const Peer& peer) const {
    const auto lists_peer = [&](const fs::Export* exported) { return exported->rules().clients.admits(peer); };
    return (shared_->store != nullptr && shared_->store->admits(peer)) ||
           std::ranges::any_of(shared_->exports.exports(), lists_peer);
}

bool Server::in_grace() const {
    return shared_->state.recovery.in_grace();
}

Statistics::Totals Server::statistics() const {
    return shared_->statistics.totals();
}

std::vector<state::ClientReport> Server::clients() const {
    return shared_->state.clients.reports();
}

bool Server::evict(ClientId client) {
    const state::ClientRef found = shared_->state.clients.find_client(client);
    if (found) std::ignore = shared_->state.discard({found});
    return found != nullptr;
}

bool Server::ping(ClientId client, std::function<void(bool answered)> done) {
    const state::ClientRef found = shared_->state.clients.find_client(client);
    return found &&
           found->callbacks.submit({.done = [done = std::move(done)](Status status, xdr::Decoder& /*results*/) {
               done(status == Status::ok);
           }});
}

void Server::recall_layouts(fs::FileKey file) {
    const auto is_layout = [](const state::State& held) { return held.kind == state::State::Kind::layout; };
    if (const state::FileRef found = shared_->state.files.find(file)) state::recall_where(*found, is_layout);
}

void Server::recall_export(std::string_view name) {
    const auto is_inside = [&](const state::State& held) { return held.node->exported().rules().name == name; };
    std::map<state::ClientRef, std::vector<Peer>> peers;
    const auto is_stranded = [&](const state::State& held) {
        const auto [known, is_new] = peers.try_emplace(held.client);
        if (is_new) known->second = shared_->state.clients.peers_of(*held.client);
        const fs::Export& exported = held.node->exported();
        const auto is_listed = [&](const Peer& peer) { return exported.rules().clients.admits(peer); };
        return std::ranges::count(shared_->exports.exports(), &exported) == 0 ||
               std::ranges::none_of(known->second, is_listed);
    };
    for (const state::FileRef& file : shared_->state.files.all()) {
        state::recall_where(*file, is_inside);
        std::unique_lock lock(file->mutex);
        std::vector<state::StateRef> states(file->opens.begin(), file->opens.end());
        states.insert(states.end(), file->delegations.begin(), file->delegations.end());
        states.insert(states.end(), file->layouts.begin(), file->layouts.end());
        lock.unlock();
        for (const state::StateRef& held : states) {
            if (is_inside(*held) && is_stranded(*held)) held->end(state::State::Ending::revoked);
        }
    }
}

}  // namespace sluice::nfs4::ops
