#include "pnfs/roles.h"

#include <fmt/core.h>

#include "pnfs/metadata/adoption.h"
#include "pnfs/metadata/cluster.h"
#include "pnfs/metadata/server.h"
#include "pnfs/metadata/tree.h"
#include "pnfs/store/store.h"

namespace sluice::pnfs {
namespace {

const std::string no_cluster = "this daemon has no [data_server.NAME] section, so it is no metadata server";

}  // namespace

struct Roles::Parts {
    const ClusterKey& load_key(const config::Settings& settings) {
        if (!key) service.set_key(key.emplace(ClusterKey::load(settings.pnfs.key_file)));
        return *key;
    }

    /// Returns whether the daemon has just become one.
    bool become_metadata_server(const config::Settings& settings) {
        if (metadata_server || settings.data_servers.empty()) return false;
        metadata_server.emplace(settings.server, load_key(settings), exports, clock, [this](nfs4::fs::FileKey file) {
            if (started) recall(file);
        });
        cluster.attach(*metadata_server);
        return true;
    }

    nfs4::fs::ExportTable& exports;
    const Clock& clock;
    std::vector<config::DataServer> first_data_servers;
    Address address;
    Recall recall;
    std::atomic<bool> started{false};

    std::optional<ClusterKey> key;
    std::optional<store::Store> store;
    std::optional<metadata::Server> metadata_server;
    metadata::Cluster cluster;
    control::Service service;
};

Roles::Roles(const config::Settings& settings, nfs4::fs::ExportTable& exports, const Clock& clock)
    : parts_(std::make_unique<Parts>(exports, clock, settings.data_servers)) {
    Parts& parts = *parts_;
    if (settings.store) {
        parts.store.emplace(*settings.store, settings.server.state_dir, parts.load_key(settings), clock, parts.service);
    }
    parts.become_metadata_server(settings);
    parts.service.handle<control::Admit>(
        control::Service::Lane::admissions,
        [&cluster = parts.cluster](const control::Admit& question, const Peer& /*peer*/) -> nfs4::NfsResult<Terms> {
            if (cluster.server() == nullptr) return fail(nfs4::Status::pnfs_no_layout);
            return cluster.server()->admit(question);
        });
}

Roles::~Roles() = default;

nfs4::ops::Cluster& Roles::cluster() {
    return parts_->cluster;
}

nfs4::ops::ObjectStore* Roles::store() {
    return parts_->store ? &*parts_->store : nullptr;
}

rpc::Service& Roles::control_service() {
    return parts_->service;
}

void Roles::start(Recall recall, const std::optional<Address>& tcp_address) {
    parts_->recall = std::move(recall);
    parts_->address = tcp_address.value_or(Address());
    parts_->started = true;
    if (auto* server = parts_->cluster.server()) server->start(parts_->address, parts_->first_data_servers);
}

void Roles::stop() {
    // In this order, as the metadata server's last calls may be to this very store.
    if (auto* server = parts_->cluster.server()) server->stop();
    if (parts_->store) parts_->store->stop();
    parts_->service.stop();
}

void Roles::reload(const config::Settings& settings) {
    if (parts_->become_metadata_server(settings)) {
        parts_->metadata_server->start(parts_->address, settings.data_servers);
    } else if (parts_->metadata_server) {
        parts_->metadata_server->reload(settings.data_servers);
    }
    if (parts_->store && settings.store) parts_->store->set_clients(settings.store->clients);
}

void Roles::finish_fencing() {
    if (auto* server = parts_->cluster.server()) server->tidy();
}

std::vector<DataServerReport> Roles::data_servers() const {
    auto* server = parts_->cluster.server();
    return server == nullptr ? std::vector<DataServerReport>() : server->data_servers();
}

Roles::Answer<LayoutReport> Roles::layout(const std::string& path) {
    const auto refuse = [&](std::string_view cause) { return fail(fmt::format("{}: {}", path, cause)); };
    TRY_LET(node, metadata::look_up(parts_->exports, path));
    if (node->type() != S_IFREG) return refuse("it is not a regular file");
    const auto record = node->record(Blocking::allowed);
    const auto stat = node->stat(Blocking::allowed);
    if (!record || !stat) return refuse(std::make_error_code(record ? stat.error() : record.error()).message());
    if ((*record)->empty()) return LayoutReport{"none", stat->size};

    auto* server = parts_->cluster.server();
    if (server == nullptr) return refuse("its bytes are on data servers, and none is configured");
    std::string_view flaw = "cannot be read";
    const auto file = server->files().find(node, Blocking::allowed, &flaw);
    if (!file || !*file) return refuse(fmt::format("the record of where its bytes are {}", flaw));
    return server->report(**file);
}

Roles::Answer<> Roles::drain(const std::string& name) {
    if (parts_->cluster.server() == nullptr) return fail(no_cluster);
    return parts_->cluster.server()->drain(name, false);
}

Roles::Answer<> Roles::cancel_drain(const std::string& name) {
    if (parts_->cluster.server() == nullptr) return fail(no_cluster);
    return parts_->cluster.server()->drain(name, true);
}

Roles::Answer<AdoptionReport> Roles::adopt(const std::string& path) {
    if (parts_->cluster.server() == nullptr) return fail(no_cluster);
    TRY_LET(top, metadata::look_up(parts_->exports, path));
    // Lets go of the files that have just been removed.
    parts_->cluster.server()->tidy();
    return metadata::adopt(parts_->cluster.server()->context(), parts_->cluster.server()->files(), top);
}

}  // namespace sluice::pnfs
