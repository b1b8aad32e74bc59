#include "transport/verbs/shard.h"

#include <sys/epoll.h>

#include "base/log.h"
#include "transport/verbs/queue_pair.h"

namespace sluice::verbs {
namespace {

std::unique_ptr<Registrations> server_memory(const std::shared_ptr<Device>& device) {
    const unsigned read_sink = device->is_iwarp() ? IBV_ACCESS_REMOTE_WRITE : 0;
    return std::make_unique<Registrations>(device, IBV_ACCESS_LOCAL_WRITE | read_sink);
}

}  // namespace

Shard::Shard(Reactor& reactor, const std::shared_ptr<Device>& device, std::unique_ptr<Completions> completions,
             const config::Rdma& settings, rdma::MemoryLimits limits)
    : reactor_(reactor),
      settings_(settings),
      completions_(std::move(completions)),
      lane_(std::make_shared<rdma::Lane>(reactor, server_memory(device), settings, limits)) {}

void Shard::accept(Request request) {
    if (!std::exchange(polling_, true)) {
        reactor_.add_poller(*this);
        reactor_.watch(completions_->fd(), EPOLLIN, *this);
    }
    auto queue_pair = QueuePair::create(std::move(request.id), completions_, request.serial, lane_->wanted_depths());
    const Result<> ready = queue_pair ? (*queue_pair)->prepare_to_accept(settings_, request.event.initiator_depth)
                                      : fail(queue_pair.error());
    if (ready) {
        lane_->accept(std::move(request.seat), std::move(*queue_pair), request.event.private_data);
    } else if (!has_warned_) {
        log::warning("cannot make a queue pair on {} for {}: {}", completions_->device().name(),
                     request.seat->peer.address.to_string(), std::make_error_code(ready.error()).message());
    }
    has_warned_ = !ready;
}

void Shard::reconfigure(const config::Rdma& settings) {
    settings_ = settings;
    lane_->reconfigure(settings);
}

void Shard::shut_down() {
    lane_->drop_connections();
    stop_polling();
}

void Shard::stop_polling() {
    if (!std::exchange(polling_, false)) return;
    reactor_.remove_poller(*this);
    reactor_.unwatch(completions_->fd(), *this);
}

}  // namespace sluice::verbs
