#include "transport/verbs/connection_manager.h"

#include <fcntl.h>

namespace sluice::verbs {

Result<ConnectionManager> ConnectionManager::open() {
    TRY_LET(channel, own<EventChannel>(rdma_create_event_channel()));
    TRY(check_call(fcntl(channel->fd, F_SETFL, O_NONBLOCK)));
    return ConnectionManager(std::move(channel));
}

Result<CmId> ConnectionManager::create_id(std::uint64_t tag) {
    rdma_cm_id* id = nullptr;
    TRY(check_call(rdma_create_id(channel_.get(), &id, reinterpret_cast<void*>(tag), RDMA_PS_TCP)));
    return CmId(id);
}

std::optional<CmEvent> ConnectionManager::next_event() {
    rdma_cm_event* event = nullptr;
    if (rdma_get_cm_event(channel_.get(), &event) != 0) return std::nullopt;
    const rdma_conn_param& peer = event->param.conn;
    const auto* data = static_cast<const std::byte*>(peer.private_data);
    CmEvent copy{event->event, event->id, reinterpret_cast<std::uint64_t>(event->id->context), event->id->verbs,
                 peer.initiator_depth};
    if (data != nullptr) copy.private_data.assign(data, data + peer.private_data_len);
    rdma_ack_cm_event(event);
    return copy;
}

Result<Origin> origin_of(rdma_cm_id& request) {
    Origin origin{Origin::Fabric::iwarp, Address(rdma_get_peer_addr(&request))};
    if (request.verbs->device->transport_type == IBV_TRANSPORT_IWARP) return origin;
    if (request.route.num_paths == 0) return fail(std::errc::host_unreachable);
    ibv_port_attr port{};
    TRY(check_verb(ibv_query_port(request.verbs, request.port_num, &port)));
    origin.fabric = port.link_layer == IBV_LINK_LAYER_ETHERNET ? Origin::Fabric::roce : Origin::Fabric::infiniband;
    // The path's GIDs, because on RoCE those in `route.addr` are computed from the claimed address.
    origin.peer_gid = std::to_array(request.route.path_rec->dgid.raw);
    origin.own_gid = std::to_array(request.route.path_rec->sgid.raw);
    return origin;
}

void tag(rdma_cm_id& id, std::uint64_t value) {
    id.context = reinterpret_cast<void*>(value);
}

Result<> bind(rdma_cm_id& id, const Address& address) {
    return check_call(rdma_bind_addr(&id, const_cast<sockaddr*>(address.raw())));
}

}  // namespace sluice::verbs
