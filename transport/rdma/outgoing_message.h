#pragma once

#include "transport/rdma/private_data.h"
#include "transport/rdma/queue_pair.h"

namespace sluice::rdma {

/// Every RPC message is encoded this far into its buffer, so that any Send can be put together in front of it.
inline constexpr std::size_t headroom_bytes = max_inline_bytes;

/// An encoded RPC message, and what is left of it once some items travel in chunks (RFC 8166 3.4.4).
class OutgoingMessage {
public:
    using Pieces = xdr::List<LocalMemory, max_chunks + 1>;

    /// `buffer` holds the headroom and then `size` bytes of message.
    OutgoingMessage(const Buffer& buffer, std::size_t size);

    /// Takes an item and its padding out of the message, and returns the item. Go from first to last.
    LocalMemory remove(xdr::Encoder::Extent item);
    /// Takes out all that is left, for a position-zero or Reply chunk.
    Pieces remove_rest();
    /// The size of what is left.
    [[nodiscard]] std::size_t size() const { return size_; }

    /// `header` and what is left, in one piece; together they must fit the headroom. Removed items stay in place.
    [[nodiscard]] LocalMemory frame(const Header& header) const;

private:
    LocalMemory buffer_;
    Pieces pieces_;
    std::size_t size_;
};

}  // namespace sluice::rdma
