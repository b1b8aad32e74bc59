#include "transport/tcp/lane.h"

namespace sluice::tcp {
namespace {

constexpr std::chrono::milliseconds retry_period{2};
constexpr std::chrono::seconds sweep_period{1};
constexpr unsigned sweeps_between_trims = 5;
/// By default that makes 16 for all reactors, a quarter of what fs.pipe-user-pages-soft allows a user.
constexpr std::size_t buffer_bytes_for_a_pipe = 16 * mebibyte;

}  // namespace

Lane::Lane(Reactor& reactor, const Limits& all_limits, std::size_t buffer_bytes)
    : limits(all_limits),
      buffers(buffer_bytes),
      pipes(std::max<std::size_t>(1, buffer_bytes / buffer_bytes_for_a_pipe)),
      reactor_(reactor),
      crowded_bytes_(buffer_bytes / 4 * 3),
      buffer_bytes_(buffer_bytes) {
    sweep_later();
}

Lane::~Lane() {
    reactor_.cancel(sweep_timer_);
    if (retry_timer_) reactor_.cancel(*retry_timer_);
}

bool Lane::is_contested() const {
    return shares_.size() > 1 && buffers.bytes_in_use() + BufferPool::max_buffer_bytes > buffer_bytes_ / 8 * 7;
}

const HostShare& Lane::share_of(const Address& host) {
    HostShare& share = shares_[host.host()];
    if (!share.bytes) share = {std::make_shared<Quota>(buffer_bytes_ / 2), std::make_shared<Quota>(1)};
    return share;
}

void Lane::note_starvation() {
    starved_lately_ = true;
    retry_soon();
}

void Lane::retry_soon() {
    if (retry_timer_) return;
    retry_timer_ = reactor_.after(retry_period, [this] {
        retry_timer_.reset();
        // A different stream is first in line each time.
        streams_.shift_forward();
        for (Stream& stream : streams_) stream.retry_if_starved();
    });
}

void Lane::sweep_later() {
    sweep_timer_ = reactor_.after(sweep_period, [this] {
        std::erase_if(shares_, [](const auto& share) { return share.second.bytes.use_count() == 1; });
        const Instant now = reactor_.clock().now();
        const bool memory_is_short = std::exchange(starved_lately_, false) || is_crowded();
        for (Stream& stream : streams_) stream.check_progress(now, memory_is_short);
        if (++sweeps_ % sweeps_between_trims == 0) {
            calls.trim();
            buffers.trim();
            pipes.trim();
        }
        sweep_later();
    });
}

}  // namespace sluice::tcp
