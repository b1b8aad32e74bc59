#pragma once

#include <map>

#include "transport/tcp/stream.h"

namespace sluice::tcp {

/// What the connections of one reactor share: memory, and the timers that look after them.
class Lane {
public:
    Lane(Reactor& reactor, const Limits& limits, std::size_t buffer_bytes);
    ~Lane();

    void add(Stream& stream) { streams_.push_back(stream); }
    void remove(Stream& stream) { streams_.erase(streams_.iterator_to(stream)); }
    /// A stream found no memory: it will be asked to try again.
    void note_starvation();
    /// The same for one whose host has used up its share, which is no concern of the others.
    void retry_soon();
    [[nodiscard]] bool is_crowded() const { return buffers.bytes_in_use() > crowded_bytes_; }

    /// No large buffer is left, and there is more than one host to want it.
    [[nodiscard]] bool is_contested() const;
    [[nodiscard]] const HostShare& share_of(const Address& host);

    const Limits limits;
    BufferPool buffers;
    PipePool pipes;
    rpc::CallPool<rpc::ServedCall> calls{buffers, mark_bytes};

private:
    void sweep_later();

    Reactor& reactor_;
    const std::size_t crowded_bytes_;
    const std::size_t buffer_bytes_;
    std::map<std::string, HostShare> shares_;
    boost::intrusive::list<Stream> streams_;
    Reactor::TimerId sweep_timer_{};
    std::optional<Reactor::TimerId> retry_timer_;
    bool starved_lately_ = false;
    unsigned sweeps_ = 0;
};

}  // namespace sluice::tcp
