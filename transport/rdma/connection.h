#pragma once

#include <deque>

#include "transport/rdma/grant_ramp.h"
#include "transport/rdma/lane.h"
#include "transport/rdma/private_data.h"
#include "transport/rdma/receive_queue.h"
#include "transport/rdma/send_queue.h"
#include "transport/rpc/served_connection.h"

namespace sluice::rdma {

/// The server's end of one RDMA connection. Only its Lane calls it.
///
/// A call goes: Receive, (wait for memory), (pull its Read chunks), service, push and Send, completion. Its Receive
/// buffer holds a small call in place and is posted again before the reply's Send. Everything that a turn has to send
/// goes out in flush(). A dropped connection destroys its queue pair first, and only then frees the memory that
/// posted requests name.
class Connection final : public rpc::ServedConnection, private QueuePair::Events {
public:
    Connection(std::shared_ptr<rpc::Seat> seat, std::shared_ptr<Lane> lane, std::unique_ptr<QueuePair> queue_pair,
               const PrivateData& client);

private:
    friend class Lane;
    enum class Admission { started, no_memory, share_used_up, nothing_waiting };

    // For the lane.
    void start();
    void on_reconfigured();
    Admission start_waiting_call();
    /// Asks for the completion that unsignalled Sends are waiting for.
    void catch_up();
    void check_liveness();

    // Receiving.
    void on_received(std::size_t size) override;
    bool take_callback_reply(const Header& header, Bytes message);
    Admission admit(LocalMemory received, const Header& header, Result<Bytes, ErrorCode> payload);
    bool reserve_memory(Exchange& exchange);
    void serve_if_valid(Exchange& exchange, Bytes message);
    void refuse(Exchange& exchange, ErrorCode code);

    // Sending.
    void send_reply(rpc::ServedCall& call) override;
    void send_callback(rpc::Xid xid, Bytes message) override;
    void queue(Exchange& exchange, Exchange::Step step);
    void flush_soon();
    void flush();
    void post();
    void add_pull(Exchange& exchange);
    void add_reply(Exchange& exchange);
    void add_callback(Exchange& exchange);
    void keep_until_complete(Exchange& exchange);
    void on_completed(Ticket ticket) override;
    [[nodiscard]] std::uint32_t grant(std::uint32_t requested);
    [[nodiscard]] std::uint32_t back_with_receives(std::uint32_t credits);

    // Ending.
    void on_failed(Failure failure) override;
    void on_disconnected() override { drop(); }
    void drop_because(std::string_view cause);
    void on_drop() override { flush_soon(); }
    void on_retire() override;
    void recycle(Exchange& exchange);
    void recycle_all(TaskList& exchanges);
    void describe(rpc::Ledger& ledger) const override;

    std::shared_ptr<Lane> lane_;
    std::unique_ptr<QueuePair> queue_pair_;
    const PrivateData agreed_;
    const rpc::Ledger::QueuePair description_;
    const std::uint32_t callback_credits_;
    const std::uint32_t most_credits_;  // that the receive queue's depth allows
    std::optional<ReceiveQueue> receives_;
    SendQueue sends_;

    GrantRamp ramp_;
    std::uint32_t granted_ = 1;
    /// The largest grant so far. The peer may not have seen a lower one yet.
    std::uint32_t promised_ = 0;
    /// From the arrival of a call to the posting of its reply.
    Counter credits_in_use_;
    Counter peak_in_use_;
    std::size_t bulk_bytes_ = 0;
    Counter receives_posted_;

    /// Calls that have no memory yet, still in their Receive buffers.
    std::deque<LocalMemory> waiting_;
    /// Exchanges that wait for flush() or for room in the send queue.
    TaskList outbound_;
    /// Exchanges whose Send the device copies while it is posted.
    TaskList copied_;
    /// Exchanges whose memory the device still uses, in the order of posting.
    TaskList in_flight_;

    MemberTask<Connection, &Connection::flush> flush_task_{*this};
    bool flush_is_due_ = false;
    bool starved_ = false;
    std::uint32_t quiet_sweeps_ = 0;
    std::uint32_t stalled_sweeps_ = 0;
};

}  // namespace sluice::rdma
