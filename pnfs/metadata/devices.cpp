#include "pnfs/metadata/devices.h"

#include <rpc/rpc.h>

namespace sluice::pnfs::metadata {
namespace {

/// Devices that no layout names are forgotten beyond this number.
constexpr std::size_t max_idle_devices = 4096;

/// RFC 5665. RDMA takes the universal addresses of TCP.
NetworkPath path_to(const Address& address, const std::string& transport) {
    // Filled in by hand, so that /etc/netconfig need not exist.
    netconfig family{.nc_netid = const_cast<char*>(address.is_ipv6() ? "tcp6" : "tcp"),
                     .nc_semantics = NC_TPI_COTS_ORD};
    const netbuf raw{address.raw_size(), address.raw_size(), const_cast<sockaddr*>(address.raw())};
    const std::unique_ptr<char, decltype(&std::free)> text(taddr2uaddr(&family, &raw), std::free);
    return {address.is_ipv6() ? transport + "6" : transport, text ? text.get() : ""};
}

Paths paths_to(const config::DataServer& server) {
    Paths paths;
    if (server.rdma) paths.push_back(path_to(*server.rdma, "rdma"));
    paths.push_back(path_to(server.tcp, "tcp"));
    return paths;
}

std::vector<std::byte> describe(nfs4::LayoutType type, const std::vector<std::shared_ptr<DataServer>>& pattern) {
    if (type == nfs4::LayoutType::flexfiles) return xdr::encode(FlexDevice{paths_to(pattern.front()->settings())});
    FilesDevice device;
    std::vector<const DataServer*> listed;
    for (const auto& server : pattern) {
        const auto found = std::ranges::find(listed, server.get());
        device.stripe_indices.push_back(found - listed.begin());
        if (found != listed.end()) continue;
        listed.push_back(server.get());
        device.servers.push_back(paths_to(server->settings()));
    }
    return xdr::encode(device);
}

}  // namespace

Devices::Ref Devices::intern(nfs4::LayoutType type, const std::vector<StoreId>& stores) {
    std::vector<std::shared_ptr<DataServer>> pattern;
    std::vector<std::uint64_t> meaning;
    for (const StoreId store : stores) {
        auto server = fleet_.server_of(store);
        if (!server) return nullptr;
        meaning.insert(meaning.end(), {server->link_id(), static_cast<std::uint64_t>(server->health().boot)});
        pattern.push_back(std::move(server));
    }
    nfs4::DeviceId id = key_.sign(xdr::encode(type, meaning));
    xdr::Encoder(MutableBytes(id))(stores.front());
    if (Ref known = find(id)) return known;

    const auto device = std::make_shared<const Device>(Device{id, type, describe(type, pattern)});
    const std::lock_guard lock(mutex_);
    if (devices_.size() >= max_idle_devices) {
        std::erase_if(devices_, [](const auto& entry) { return entry.second.use_count() == 1; });
    }
    return devices_.try_emplace(id, device).first->second;
}

Devices::Ref Devices::find(const nfs4::DeviceId& id) const {
    const std::lock_guard lock(mutex_);
    const auto found = devices_.find(id);
    return found == devices_.end() ? nullptr : found->second;
}

StoreId Devices::store_of(const nfs4::DeviceId& id) {
    return xdr::Decoder(id).read<StoreId>();
}

}  // namespace sluice::pnfs::metadata
