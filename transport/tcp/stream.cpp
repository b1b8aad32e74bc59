#include "transport/tcp/stream.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/log.h"
#include "transport/rpc/header_codec.h"
#include "transport/tcp/lane.h"

namespace sluice::tcp {
namespace {

/// Small, so that a large reply is written while it is still in the cache and its buffer serves the next.
constexpr std::size_t max_unsent_bytes = 256 * kibibyte;
constexpr std::size_t max_request_bytes = 16 * mebibyte;
constexpr std::size_t max_replies_in_a_write = 128;
/// Less than this, short of a whole record, is not progress.
constexpr std::size_t progress_bytes = 64 * kibibyte;

/// Less than this is not charged to a host, which spares small calls the counting.
constexpr std::size_t charge_unit_bytes = 16 * kibibyte;

constexpr int send_flags = MSG_DONTWAIT | MSG_NOSIGNAL;

using Stop = RecordReader::Stop;

rpc::ServedCall& call_of(Task& task) {
    return static_cast<rpc::ServedCall&>(task);
}

/// The record without its tail.
MutableBytes head_of(Task& task) {
    return call_of(task).framed_reply(mark_bytes);
}

/// As its mark says, since the tail shrinks.
std::size_t record_bytes(Task& task) {
    return mark_bytes + (xdr::Decoder(head_of(task)).read<std::uint32_t>() & ~last_fragment);
}

}  // namespace

Stream::Stream(std::shared_ptr<rpc::Seat> seat, UniqueFd socket, Lane& lane)
    : ServedConnection(std::move(seat), {lane.limits.calls, lane.limits.callbacks}),
      socket_(std::move(socket)),
      lane_(lane),
      accepted_at_(reactor().clock().now()),
      reader_(lane.buffers) {}

void Stream::start() {
    const HostShare& share = lane_.share_of(peer().address);
    held_ = Charge(share.bytes, 0);
    overdraft_ = Charge(share.overdrafts, 0);
    watch(EPOLLIN, true);
    lane_.add(*this);
    open();
}

void Stream::watch(std::uint32_t events, bool wanted) {
    const std::uint32_t updated = wanted ? events_ | events : events_ & ~events;
    if (is_open() && updated != std::exchange(events_, updated)) reactor().watch(socket_.get(), events_, *this);
}

void Stream::on_ready(std::uint32_t epoll_events) {
    if ((epoll_events & (EPOLLERR | EPOLLHUP)) != 0) return drop();
    if ((epoll_events & EPOLLOUT) != 0) flush();
    if ((epoll_events & EPOLLIN) != 0 && is_open()) receive();
}

bool Stream::has_capacity() const {
    return calls_in_service() + unsent_.size() < lane_.limits.calls && unsent_bytes_ < max_unsent_bytes &&
           request_bytes_ < max_request_bytes;
}

void Stream::charge_host() {
    if (is_open()) held_.set((reader_->buffer_bytes() + unsent_buffer_bytes_) / charge_unit_bytes * charge_unit_bytes);
}

bool Stream::host_may_read() {
    if (held_.can_grow() || reader_->can_finish()) return true;
    if (reader_->mid_record() && overdraft_.can_grow()) overdraft_.set(1);
    return overdraft_.amount() > 0;
}

void Stream::receive() {
    // Most pauses end before more input comes, so only now is it worth a system call to stop listening.
    if (paused_) return watch(EPOLLIN, resume_posted_);
    if (!host_may_read()) {
        paused_ = starved_ = true;
        return lane_.retry_soon();
    }
    const auto count = reader_->read_from(socket_.get());
    if (!count) return stop_for(count.error());
    input_.moved(*count);
    last_read_ = std::chrono::steady_clock::now();
    serve_buffered();
    charge_host();
}

void Stream::serve_buffered() {
    while (is_open() && has_capacity()) {
        // A call does not say how large its reply will be, and one that finds no memory for it fails.
        if (calls_in_service() > 0 && lane_.is_crowded()) return stop_for(Stop::needs_memory);
        rpc::ServedCall* call = lane_.calls.take();
        if (call == nullptr) return stop_for(Stop::needs_memory);
        auto record = reader_->next();
        if (!record) {
            lane_.calls.give_back(*call);
            return stop_for(record.error());
        }
        handle(*call, std::move(*record));
        if (!reader_->has_unread() && has_capacity()) return;
    }
    paused_ = true;
}

void Stream::handle(rpc::ServedCall& call, RecordReader::Record record) {
    input_.completed();
    overdraft_.set(0);
    const auto preamble = rpc::read_preamble(record.bytes);
    if (preamble && preamble->type == rpc::MessageType::call) {
        has_spoken_ = true;
        call.request = std::move(record.buffer);
        request_bytes_ += call.request.bytes().size();
        call.pipes = &lane_.pipes;
        return serve(call, record.bytes, last_read_);
    }
    lane_.calls.give_back(call);
    if (!preamble) return give_up("it sent a record that is not an RPC message");
    // A reply that answers nothing is ignored: the client may be repeating one from an earlier connection.
    callback_answered(preamble->xid, record.bytes);
}

void Stream::stop_for(Stop stop) {
    switch (stop) {
        case Stop::needs_data: return;
        case Stop::needs_memory: paused_ = starved_ = true; return lane_.note_starvation();
        case Stop::too_large: return give_up("it announced a record above the size limit");
        case Stop::broken: return drop();
        case Stop::end_of_stream:
            // The peer may have closed only its own half, and still be waiting for replies.
            input_ended_ = true;
            watch(EPOLLIN, false);
            return flush();
    }
}

void Stream::retry_if_starved() {
    if (starved_ && is_open()) resume_soon();
}

// In the next turn, so that other connections have theirs first.
void Stream::resume_soon() {
    if (std::exchange(resume_posted_, true)) return;
    hold();
    reactor().post(resume_task_);
}

void Stream::resume() {
    resume_posted_ = paused_ = starved_ = false;
    // A peer can make a pause last, and must not get old answers by it.
    last_read_ = std::chrono::steady_clock::now();
    serve_buffered();
    charge_host();
    if (!paused_) watch(EPOLLIN, !input_ended_);
    release();
}

void Stream::send_reply(rpc::ServedCall& call) {
    request_bytes_ -= call.request.bytes().size();
    call.request.reset();
    enqueue(call);
}

void Stream::send_callback(rpc::Xid /*xid*/, Bytes message) {
    rpc::ServedCall* carrier = lane_.calls.take();
    if (carrier == nullptr) return give_up("there is no memory for a callback");
    carrier->reply.append(message);
    enqueue(*carrier);
}

void Stream::enqueue(rpc::ServedCall& call) {
    if (!is_open()) return lane_.calls.give_back(call);
    const std::size_t size = call.reply.position() + (call.tail ? xdr::padded(call.tail->held()) : 0);
    xdr::Encoder{head_of(call)}(static_cast<std::uint32_t>(size) | last_fragment);
    unsent_.push_back(call);
    unsent_bytes_ += record_bytes(call);
    unsent_buffer_bytes_ += call.reply_buffer().bytes().size();
    if ((events_ & EPOLLOUT) != 0) return charge_host();
    if (std::exchange(flush_due_, true)) return;
    hold();
    reactor().defer(flush_task_);
}

void Stream::flush_deferred() {
    flush_due_ = false;
    flush();
    release();
}

void Stream::flush() {
    while (!unsent_.empty() && write_some()) continue;
    charge_host();
    if (input_ended_ && unsent_.empty() && calls_in_service() == 0) drop();
    watch(EPOLLOUT, !unsent_.empty());
    if (paused_ && is_open() && has_capacity()) resume_soon();
}

/// Returns whether the socket took all that it was offered.
bool Stream::write_some() {
    rpc::ServedCall& first = call_of(unsent_.front());
    std::size_t offered = 0;
    const bool at_tail = sent_of_first_ >= head_of(first).size();
    const Result<std::size_t> count = at_tail ? write_tail(*first.tail, offered) : write_replies(offered);
    if (!count) {
        if (count.error() != std::errc::operation_would_block) drop();
        return false;
    }
    output_.moved(*count);
    unsent_bytes_ -= *count;
    sent_of_first_ += *count;
    while (!unsent_.empty() && sent_of_first_ >= record_bytes(unsent_.front())) {
        sent_of_first_ -= record_bytes(unsent_.front());
        discard_first();
        output_.completed();
    }
    return *count == offered;
}

/// Up to the first tail.
Result<std::size_t> Stream::write_replies(std::size_t& offered) {
    std::array<iovec, max_replies_in_a_write> parts;
    msghdr message{.msg_iov = parts.data()};
    bool tail_follows = false;
    for (Task& call : unsent_) {
        const MutableBytes rest = head_of(call).subspan(offered == 0 ? sent_of_first_ : 0);
        parts[message.msg_iovlen++] = {rest.data(), rest.size()};
        offered += rest.size();
        tail_follows = record_bytes(call) > head_of(call).size();
        if (tail_follows || message.msg_iovlen == parts.size()) break;
    }
    const ssize_t count = sendmsg(socket_.get(), &message, send_flags | (tail_follows ? MSG_MORE : 0));
    if (count < 0) return fail_with_errno();
    return count;
}

Result<std::size_t> Stream::write_tail(Pipe& tail, std::size_t& offered) {
    offered = tail.held();
    if (offered > 0) return tail.drain(socket_.get());
    static constexpr std::array<std::byte, xdr::unit> padding{};
    offered = record_bytes(unsent_.front()) - sent_of_first_;
    const ssize_t count = send(socket_.get(), padding.data(), offered, send_flags);
    if (count < 0) return fail_with_errno();
    return count;
}

void Stream::discard_first() {
    rpc::ServedCall& call = call_of(unsent_.front());
    unsent_.pop_front();
    unsent_buffer_bytes_ -= call.reply_buffer().bytes().size();
    lane_.calls.give_back(call);
}

Duration Stream::Progress::stalled_for(Instant now, bool waiting_for_peer) {
    if (!waiting_for_peer || !since_ || bytes_ >= progress_bytes) {
        bytes_ = 0;
        since_ = waiting_for_peer ? std::optional(now) : std::nullopt;
    }
    return now - since_.value_or(now);
}

void Stream::check_progress(Instant now, bool memory_is_short) {
    if (!is_open()) return;
    const Limits& limits = lane_.limits;
    const Duration patience = memory_is_short || !held_.can_grow() ? limits.stall_under_pressure : limits.stall;
    // Calls that were read before their host had used up its share can take it past that.
    if (!held_.can_grow() && lane_.is_contested()) output_.count_only_whole_records();
    // Starvation is not the peer's fault, but half-received records must not hold each other up for ever.
    const bool awaiting_input = reader_->mid_record() && (!paused_ || starved_);
    if (input_.stalled_for(now, awaiting_input) >= (starved_ ? limits.stall : patience)) {
        give_up("a record stayed half sent");
    } else if (output_.stalled_for(now, !unsent_.empty()) >= patience) {
        give_up("it does not read its replies");
    } else if (!has_spoken_ && now - accepted_at_ >= limits.first_call) {
        drop();
    }
}

void Stream::give_up(std::string_view cause) {
    if (is_open()) log::warning("closing the TCP connection from {}: {}", peer().address.to_string(), cause);
    drop();
}

void Stream::on_drop() {
    reactor().unwatch(socket_.get(), *this);
    socket_.reset();
    while (!unsent_.empty()) discard_first();
    held_.set(0);
    overdraft_.set(0);
}

void Stream::on_retire() {
    reader_.reset();
    lane_.remove(*this);
}

}  // namespace sluice::tcp
