#pragma once

#include "transport/rdma/lane.h"
#include "transport/verbs/completions.h"
#include "transport/verbs/connection_manager.h"

namespace sluice::verbs {

/// One device as one reactor drives it. It belongs to that reactor, but may be made on any thread.
class Shard final : private Reactor::Poller, private Reactor::Watcher {
public:
    struct Request {
        std::shared_ptr<rpc::Seat> seat;
        CmId id;
        Completions::Serial serial{};
        CmEvent event;
    };

    Shard(Reactor& reactor, const std::shared_ptr<Device>& device, std::unique_ptr<Completions> completions,
          const config::Rdma& settings, rdma::MemoryLimits limits);
    ~Shard() override { stop_polling(); }

    void accept(Request request);
    void report_disconnect(Completions::Serial serial) { completions_->report_disconnect(serial); }
    void reconfigure(const config::Rdma& settings);
    /// The device is going away.
    void shut_down();
    /// Any thread.
    [[nodiscard]] std::size_t bytes_in_use() const { return lane_->bytes_in_use(); }

private:
    void stop_polling();
    bool poll() override { return completions_->poll(); }
    void prepare_to_sleep() override { completions_->arm(); }
    void on_ready(std::uint32_t /*events*/) override { completions_->take_notification(); }

    Reactor& reactor_;
    config::Rdma settings_;
    const std::shared_ptr<Completions> completions_;  // shared with the queue pairs
    const std::shared_ptr<rdma::Lane> lane_;
    bool polling_ = false;
    bool has_warned_ = false;
};

}  // namespace sluice::verbs
