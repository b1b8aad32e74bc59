#include "transport/tcp/record_reader.h"

#include <sys/socket.h>

#include "transport/xdr/decoder.h"

namespace sluice::tcp {
namespace {

constexpr std::size_t staging_bytes = 132 * kibibyte;
/// Around large records, only enough is read ahead to learn the size of the next.
constexpr std::size_t large_record_bytes = 32 * kibibyte;
constexpr std::size_t peek_bytes = kibibyte;
/// A length field is believed up to this multiple of what has really come, or up to the size of the previous record.
constexpr std::size_t trust_factor = 16;

}  // namespace

Result<RecordReader::Record, RecordReader::Stop> RecordReader::next() {
    auto record = assemble();
    if (unread_.empty()) staging_.reset();
    return record;
}

Result<RecordReader::Record, RecordReader::Stop> RecordReader::assemble() {
    do {
        TRY(read_mark());
        const std::size_t arrived = std::min(fragment_left_, unread_.size());
        if (!make_room(arrived)) return fail(Stop::needs_memory);
        move_unread(record_.bytes().subspan(record_bytes_, arrived));
        record_bytes_ += arrived;
        fragment_left_ -= arrived;
        if (fragment_left_ > 0) return fail(Stop::needs_data);
        mark_filled_ = 0;
    } while (!in_last_fragment_);

    mid_record_ = false;
    previous_record_bytes_ = std::exchange(record_bytes_, 0);
    const Bytes bytes = record_.bytes().first(previous_record_bytes_);
    return Record{std::move(record_), bytes};
}

Result<void, RecordReader::Stop> RecordReader::read_mark() {
    if (mark_filled_ < mark_bytes) {
        const std::size_t arrived = std::min(mark_bytes - mark_filled_, unread_.size());
        move_unread(std::span(mark_).subspan(mark_filled_, arrived));
        mark_filled_ += arrived;
        mid_record_ = mid_record_ || arrived > 0;
        if (mark_filled_ < mark_bytes) return fail(Stop::needs_data);
        const auto mark = xdr::Decoder(mark_).read<std::uint32_t>();
        in_last_fragment_ = (mark & last_fragment) != 0;
        fragment_left_ = mark & ~last_fragment;
    }
    if (record_bytes_ + fragment_left_ > max_record_bytes) return fail(Stop::too_large);
    return {};
}

void RecordReader::move_unread(MutableBytes target) {
    std::copy_n(unread_.begin(), target.size(), target.begin());
    unread_ = unread_.subspan(target.size());
}

bool RecordReader::make_room(std::size_t extra) {
    const std::size_t needed = record_bytes_ + extra;
    if (needed <= record_.bytes().size()) return true;
    const std::size_t believed = std::max(trust_factor * needed, previous_record_bytes_);
    Buffer larger = buffers_.take(std::min(record_bytes_ + fragment_left_, believed));
    if (!larger) return false;
    std::copy_n(record_.bytes().begin(), record_bytes_, larger.bytes().begin());
    record_ = std::move(larger);
    return true;
}

Result<std::size_t, RecordReader::Stop> RecordReader::read_from(int socket) {
    if (fragment_left_ > 0 && !make_room(1)) return fail(Stop::needs_memory);
    const MutableBytes room = record_.bytes().subspan(record_bytes_);
    const MutableBytes direct = room.first(std::min(room.size(), fragment_left_));
    if (direct.size() == fragment_left_) {
        const std::size_t record_bytes = mid_record_ ? record_bytes_ + fragment_left_ : previous_record_bytes_;
        if (record_bytes < large_record_bytes) staging_ = buffers_.take(staging_bytes);
        if (!staging_) staging_ = buffers_.take(peek_bytes);
        if (!staging_ && direct.empty()) return fail(Stop::needs_memory);
    }

    std::array<iovec, 2> parts{{{direct.data(), direct.size()}, {staging_.bytes().data(), staging_.bytes().size()}}};
    msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    const ssize_t count = direct.empty() ? recv(socket, parts[1].iov_base, parts[1].iov_len, MSG_DONTWAIT)
                                         : recvmsg(socket, &message, MSG_DONTWAIT);
    if (count <= 0) {
        const Stop stop = count == 0 ? Stop::end_of_stream : errno == EAGAIN ? Stop::needs_data : Stop::broken;
        staging_.reset();
        return fail(stop);
    }
    const std::size_t placed = std::min<std::size_t>(count, direct.size());
    record_bytes_ += placed;
    fragment_left_ -= placed;
    unread_ = staging_.bytes().first(count - placed);
    return count;
}

}  // namespace sluice::tcp
