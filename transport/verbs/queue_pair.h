#pragma once

#include "config/settings.h"
#include "transport/verbs/completions.h"

namespace sluice::verbs {

/// A reliable connection whose states we drive ourselves. librdmacm would take the traffic class and the retry
/// settings from the client's request, and they cannot be changed once the queue pair is ready to send.
class QueuePair final : public rdma::QueuePair {
public:
    /// `id` is bound to the device of `completions`. The receive queue may come out shallower than wanted.
    [[nodiscard]] static Result<std::unique_ptr<QueuePair>> create(CmId id, std::shared_ptr<Completions> completions,
                                                                   Completions::Serial serial,
                                                                   rdma::QueueDepths wanted);
    QueuePair(CmId id, std::shared_ptr<Completions> completions, const Completions::Reservation& reservation);
    ~QueuePair() override;

    /// The passive end, before accept(). The peer serves `read_depth` RDMA Reads at a time.
    [[nodiscard]] Result<> prepare_to_accept(const config::Rdma& settings, std::uint8_t read_depth);
    /// The active end: sends the request, and completes the connection once the answer has come.
    [[nodiscard]] Result<> request(Bytes private_data);
    [[nodiscard]] Result<> establish();

    void report_to(Events& events) override { completions_->route(reservation_.serial, events); }
    [[nodiscard]] Capabilities capabilities() const override { return capabilities_; }
    [[nodiscard]] rpc::Ledger::QueuePair describe() const override;
    [[nodiscard]] Result<> accept(Bytes private_data) override;
    [[nodiscard]] Result<> post_receives(std::span<const rdma::LocalMemory> buffers) override;
    [[nodiscard]] Result<> post_sends(std::span<const rdma::WorkRequest> requests) override;

private:
    [[nodiscard]] Result<> create_qp(rdma::QueueDepths depths);
    /// Moves to `state` with the connection manager's attributes, as `edit` leaves them.
    [[nodiscard]] Result<> move_to(ibv_qp_state state, auto&& edit);
    [[nodiscard]] rdma_conn_param parameters(Bytes private_data) const;

    std::shared_ptr<Completions> completions_;
    const Completions::Reservation reservation_;
    CmId id_;
    Qp qp_;
    Capabilities capabilities_;
    std::uint8_t read_depth_ = 0;
    std::uint8_t rnr_retry_ = 0;
};

}  // namespace sluice::verbs
