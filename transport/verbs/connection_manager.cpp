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

void tag(rdma_cm_id& id, std::uint64_t value) {
    id.context = reinterpret_cast<void*>(value);
}

Result<> bind(rdma_cm_id& id, const Address& address) {
    return check_call(rdma_bind_addr(&id, const_cast<sockaddr*>(address.raw())));
}

}  // namespace sluice::verbs
