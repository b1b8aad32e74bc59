#pragma once

#include <optional>
#include <vector>

#include "transport/verbs/handles.h"
#include "transport/verbs/origin.h"

namespace sluice::verbs {

/// A copy of an event, which has been acknowledged. Unless it is a request, its id may since have been destroyed.
struct CmEvent {
    rdma_cm_event_type type{};
    rdma_cm_id* id = nullptr;
    /// What tag() gave the id. A request's new id starts with the listener's.
    std::uint64_t tag = 0;
    ibv_context* device = nullptr;
    /// How many RDMA Reads the peer serves at a time.
    std::uint8_t initiator_depth = 0;
    std::vector<std::byte> private_data;
};

/// One channel of RDMA connection manager events. It outlives its ids.
class ConnectionManager {
public:
    /// Fails with no_such_device if the host has no RDMA device.
    [[nodiscard]] static Result<ConnectionManager> open();

    [[nodiscard]] int fd() const { return channel_->fd; }
    [[nodiscard]] Result<CmId> create_id(std::uint64_t tag = 0);
    /// Never waits.
    [[nodiscard]] std::optional<CmEvent> next_event();

private:
    explicit ConnectionManager(EventChannel channel) : channel_(std::move(channel)) {}

    EventChannel channel_;
};

[[nodiscard]] Result<Origin> origin_of(rdma_cm_id& request);
void tag(rdma_cm_id& id, std::uint64_t value);
[[nodiscard]] Result<> bind(rdma_cm_id& id, const Address& address);

}  // namespace sluice::verbs
