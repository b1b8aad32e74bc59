#pragma once

#include "transport/rdma/outgoing_message.h"
#include "transport/rdma/send_queue.h"

/// The responder's use of chunks: pulling a call in and pushing a reply out.
namespace sluice::rdma {

/// The size of the whole call, given the bytes that came after its header. Nothing if its Read chunks overlap, are out
/// of order or misplaced, or make it larger than any buffer.
[[nodiscard]] std::optional<std::size_t> assembled_size(const Header& call, Bytes inline_bytes);

/// The largest reply that the call's chunks and one Send can carry.
[[nodiscard]] std::uint64_t reply_capacity(const Header& call, const PrivateData& agreed);

/// At least as many work requests as pull_call() or push_reply() adds.
[[nodiscard]] std::size_t most_work_requests(const Header& call);

/// Fills every byte of `whole`, which has assembled_size(): by copies and zero padding now, and by RDMA Reads.
void pull_call(SendQueue& sends, const Header& call, Bytes inline_bytes, LocalMemory whole);

/// The key that the reply may invalidate. A call with several gets none, because one of them may be shared with other
/// calls, as the Linux client's padding segment is.
[[nodiscard]] std::optional<RemoteKey> key_to_invalidate(const Header& call);

/// Adds RDMA Writes for what goes into chunks, takes that out of `reply`, and turns the call's header into the reply's.
/// Returns false, having added nothing, if the reply does not fit what the call offered.
[[nodiscard]] bool push_reply(SendQueue& sends, Header& header, OutgoingMessage& reply,
                              const xdr::Encoder::Extents& items, const PrivateData& agreed);

}  // namespace sluice::rdma
