#include "transport/verbs/connect.h"

#include <poll.h>

#include "transport/verbs/connection_manager.h"
#include "transport/verbs/limits.h"
#include "transport/verbs/queue_pair.h"

namespace sluice::verbs {
namespace {

using std::chrono::milliseconds;

constexpr Completions::Serial only_serial{};

std::errc error_of(rdma_cm_event_type event) {
    switch (event) {
        case RDMA_CM_EVENT_ADDR_ERROR: return std::errc::no_such_device;
        case RDMA_CM_EVENT_ROUTE_ERROR:
        case RDMA_CM_EVENT_UNREACHABLE: return std::errc::host_unreachable;
        case RDMA_CM_EVENT_REJECTED: return std::errc::connection_refused;
        default: return std::errc::connection_aborted;
    }
}

class Link final : public rdma::Link {
public:
    explicit Link(ConnectionManager manager) : manager_(std::move(manager)) {}

    Result<> connect(const Address& server, milliseconds timeout) {
        TRY_LET(id, resolve(server, timeout));
        TRY_LET(device, Device::open(*id->verbs));
        constexpr rdma::QueueDepths depths = rdma::requester_depths;
        TRY_LET(completions, Completions::open(device, depths.sends + depths.receives));
        completions_ = std::move(completions);
        memory_.emplace(device, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
        TRY_LET(queue_pair, QueuePair::create(std::move(id), completions_, only_serial, depths));
        queue_pair_ = std::move(queue_pair);

        TRY(queue_pair_->request(rdma::requester_offer.encode()));
        // On iWARP the kernel drives the states.
        TRY_LET(answer,
                await(device->is_iwarp() ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_RESPONSE, timeout));
        private_data_ = std::move(answer.private_data);
        return device->is_iwarp() ? Result<>() : queue_pair_->establish();
    }

    Result<std::uint32_t> add(MutableBytes slab) override { return memory_->add(slab); }
    void remove(MutableBytes slab) override { memory_->remove(slab); }
    rdma::QueuePair& queue_pair() override { return *queue_pair_; }
    void disconnect() override { queue_pair_.reset(); }
    [[nodiscard]] Bytes server_private_data() const override { return private_data_; }
    [[nodiscard]] rdma::RemoteKey remote_key(std::uint32_t key) const override { return memory_->remote_key(key); }

    bool wait(milliseconds timeout) override {
        while (!completions_->poll()) {
            completions_->arm();
            if (completions_->poll()) break;
            std::array<pollfd, 2> sources{{{completions_->fd(), POLLIN}, {manager_.fd(), POLLIN}}};
            if (poll(sources.data(), sources.size(), static_cast<int>(timeout.count())) == 0) return false;
            if (sources[0].revents != 0) {
                completions_->take_notification();
            } else if (manager_.next_event()) {
                completions_->report_disconnect(only_serial);
                break;
            }
        }
        return true;
    }

private:
    Result<CmId> resolve(const Address& server, milliseconds timeout) {
        const auto timeout_ms = static_cast<int>(timeout.count());
        TRY_LET(id, manager_.create_id());
        TRY(check_call(rdma_resolve_addr(id.get(), nullptr, const_cast<sockaddr*>(server.raw()), timeout_ms)));
        TRY(await(RDMA_CM_EVENT_ADDR_RESOLVED, timeout));
        TRY(check_call(rdma_resolve_route(id.get(), timeout_ms)));
        TRY(await(RDMA_CM_EVENT_ROUTE_RESOLVED, timeout));
        return std::move(id);
    }

    Result<CmEvent> await(rdma_cm_event_type expected, milliseconds timeout) {
        pollfd source{manager_.fd(), POLLIN};
        poll(&source, 1, static_cast<int>(timeout.count()));
        std::optional<CmEvent> event = manager_.next_event();
        if (!event) return fail(std::errc::timed_out);
        if (event->type != expected) return fail(error_of(event->type));
        return std::move(*event);
    }

    ConnectionManager manager_;
    std::shared_ptr<Completions> completions_;
    std::optional<Registrations> memory_;
    std::unique_ptr<QueuePair> queue_pair_;
    std::vector<std::byte> private_data_;
};

}  // namespace

Result<std::unique_ptr<rdma::Link>> open_link(const Address& server, milliseconds timeout) {
    if (!has_device()) return fail(std::errc::no_such_device);
    TRY_LET(manager, ConnectionManager::open());
    auto link = std::make_unique<Link>(std::move(manager));
    TRY(link->connect(server, timeout));
    return link;
}

Result<std::unique_ptr<rpc::Requester>> connect(const Address& server, milliseconds timeout) {
    TRY_LET(link, open_link(server, timeout));
    return rdma::make_requester(std::move(link));
}

}  // namespace sluice::verbs
