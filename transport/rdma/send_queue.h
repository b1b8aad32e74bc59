#pragma once

#include <vector>

#include "transport/rdma/queue_pair.h"

namespace sluice::rdma {

/// Gathers work requests into one chain for one doorbell, keeps them within the queue's depth, and asks for as few
/// completions as it can.
class SendQueue {
public:
    static constexpr std::uint32_t depth = 255;
    /// A request's slot is free only once a later signalled one completes, so runs without a signal are bounded.
    static constexpr std::uint32_t max_unsignalled = 64;
    /// So many requests always come to fit, if one waits for the completions already asked for.
    static constexpr std::uint32_t max_chain = depth - max_unsignalled;

    explicit SendQueue(QueuePair& queue_pair);

    [[nodiscard]] bool has_room(std::size_t requests) const { return added_ - completed_ + requests <= depth; }

    /// Returns whether the bytes are copied, and so free after post().
    bool send(LocalMemory message, std::optional<RemoteKey> invalidate = {});
    /// RDMA Reads or Writes between `local` and the bytes of `chunk` from `start` on, which must exist.
    void transfer(Opcode opcode, LocalMemory local, const Chunk& chunk, std::uint64_t start = 0);
    /// A signalled RDMA Write of no bytes. The peer's device acknowledges it and its software never sees it.
    void probe();

    /// Asks for a completion for the request added last.
    void signal_last();
    /// Asks for a completion at the end of this chain.
    void signal_chain() { signal_chain_ = true; }
    [[nodiscard]] Result<> post();

    [[nodiscard]] Ticket last() const { return Ticket{added_}; }
    void on_completed(Ticket ticket) { completed_ = static_cast<std::uint32_t>(ticket); }
    [[nodiscard]] bool is_complete(Ticket ticket) const { return reached(completed_, ticket); }
    /// Whether a completion that covers `ticket` has been asked for.
    [[nodiscard]] bool is_signalled(Ticket ticket) const { return reached(signalled_, ticket); }
    [[nodiscard]] bool awaits_completion() const { return completed_ != signalled_; }

private:
    [[nodiscard]] static bool reached(std::uint32_t count, Ticket ticket) {
        return static_cast<std::int32_t>(count - static_cast<std::uint32_t>(ticket)) >= 0;
    }
    void add(WorkRequest request);

    QueuePair& queue_pair_;
    const std::uint32_t copied_bytes_;
    std::vector<WorkRequest> chain_;
    std::uint32_t added_ = 0;
    std::uint32_t signalled_ = 0;
    std::uint32_t completed_ = 0;
    bool signal_chain_ = false;
};

}  // namespace sluice::rdma
