#include "transport/rdma/outgoing_message.h"

#include <cassert>

namespace sluice::rdma {

OutgoingMessage::OutgoingMessage(const Buffer& buffer, std::size_t size)
    : buffer_(LocalMemory::of(buffer)), pieces_{buffer_.part(headroom_bytes, size)}, size_(size) {}

LocalMemory OutgoingMessage::remove(xdr::Encoder::Extent item) {
    const LocalMemory removed = buffer_.part(headroom_bytes + item.position, item.size);
    const LocalMemory last = pieces_.back();
    const std::size_t before = removed.bytes.data() - last.bytes.data();
    pieces_.back() = last.part(0, before);
    pieces_.push_back(last.part(before + xdr::padded(item.size)));
    size_ -= xdr::padded(item.size);
    return removed;
}

OutgoingMessage::Pieces OutgoingMessage::remove_rest() {
    size_ = 0;
    return std::exchange(pieces_, {});
}

LocalMemory OutgoingMessage::frame(const Header& header) const {
    const std::size_t header_bytes = header.encoded_bytes();
    assert(header_bytes + size_ <= headroom_bytes);
    // Usually all that is left is the start of the message, and the header can go right before it.
    const bool in_place = !pieces_.empty() && pieces_.front().size() == size_;
    const LocalMemory framed = buffer_.part(in_place ? headroom_bytes - header_bytes : 0, header_bytes + size_);
    xdr::Encoder out(framed.bytes);
    encode(out, header);
    if (!in_place) {
        for (const LocalMemory& piece : pieces_) out.append(piece.bytes);
    }
    return framed;
}

}  // namespace sluice::rdma
