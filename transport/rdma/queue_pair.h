#pragma once

#include <span>

#include "base/buffer_pool.h"
#include "transport/rdma/header.h"
#include "transport/rpc/ledger.h"

namespace sluice::rdma {

/// A range of our own registered memory.
struct LocalMemory {
    MutableBytes bytes;
    std::uint32_t key = 0;

    [[nodiscard]] static LocalMemory of(const Buffer& buffer) { return {buffer.bytes(), buffer.key()}; }
    [[nodiscard]] std::size_t size() const { return bytes.size(); }
    [[nodiscard]] LocalMemory part(std::size_t start, std::size_t size = std::dynamic_extent) const {
        return {bytes.subspan(start, size), key};
    }
};

/// The position of a work request in its send queue. It wraps.
enum class Ticket : std::uint32_t {};

enum class Opcode : std::uint8_t { send, send_with_invalidate, write, read };

struct WorkRequest {
    Opcode opcode = Opcode::send;
    LocalMemory local;
    RemoteKey remote_key{};
    std::uint64_t remote_offset = 0;
    Ticket ticket{};
    /// Asks for a completion, which also stands for every request before it.
    bool signalled = false;
    /// An inline Send: the bytes are copied while it is posted, and their memory is free at once.
    bool copied = false;
};

/// Why a work request did not complete. After any of these the queue pair is dead.
enum class Failure {
    flushed,
    receiver_not_ready,
    retries_exceeded,
    remote_access,
    remote_invalid_request,
    remote_operation,
    local_length,
    local_operation,
    local_protection,
    other,
};

/// The failure's name and its likely cause, for the log.
[[nodiscard]] std::string_view explain(Failure failure);

struct QueueDepths {
    std::uint32_t sends = 0;
    std::uint32_t receives = 0;
};

/// One end of a reliable connection. Each of its two queues completes in the order of posting. It belongs to one
/// thread. Destroying it disconnects; after that the device touches none of its memory and no event follows.
class QueuePair {
public:
    /// Events never come from inside a post, and must not destroy the queue pair.
    class Events {
    public:
        virtual ~Events() = default;
        /// The oldest posted Receive now holds a message.
        virtual void on_received(std::size_t size) = 0;
        virtual void on_completed(Ticket ticket) = 0;
        virtual void on_failed(Failure failure) = 0;
        virtual void on_disconnected() = 0;
    };

    struct Capabilities {
        QueueDepths depths;
        /// The largest Send that may be WorkRequest::copied.
        std::uint32_t copied_bytes = 0;
        bool can_invalidate = false;
    };

    virtual ~QueuePair() = default;

    /// Before the first post.
    virtual void report_to(Events& events) = 0;
    [[nodiscard]] virtual Capabilities capabilities() const = 0;
    /// Fills in what the device knows.
    [[nodiscard]] virtual rpc::Ledger::QueuePair describe() const = 0;
    /// The passive end lets the peer start. It may send at once, so post Receives first.
    [[nodiscard]] virtual Result<> accept(Bytes private_data) = 0;

    // One doorbell each. The caller keeps within the depths; the completion queue then has room.
    [[nodiscard]] virtual Result<> post_receives(std::span<const LocalMemory> buffers) = 0;
    [[nodiscard]] virtual Result<> post_sends(std::span<const WorkRequest> requests) = 0;
};

}  // namespace sluice::rdma
