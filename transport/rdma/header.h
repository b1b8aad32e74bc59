#pragma once

#include <optional>

#include "base/result.h"
#include "transport/rpc/message.h"
#include "transport/xdr/decoder.h"
#include "transport/xdr/encoder.h"

/// RPC-over-RDMA version 1 (RFC 8166, 8167, 8797), over any QueuePair.
namespace sluice::rdma {

inline constexpr std::uint32_t protocol_version = 1;
/// A header whose three lists are empty.
inline constexpr std::size_t min_header_bytes = 28;
/// RFC 8267 6.4.2 requires 16 segments in a chunk, two Read chunks and one Write chunk.
inline constexpr std::size_t max_segments = 32;
inline constexpr std::size_t max_chunks = 4;

enum class RemoteKey : std::uint32_t {};

/// A range of the peer's memory.
struct Segment {
    RemoteKey key{};
    std::uint32_t length = 0;
    std::uint64_t offset = 0;

    static void fields(auto& io, auto& self) {
        io(self.key, self.length, self.offset);
        io.require(self.length <= UINT64_MAX - self.offset);
    }
    friend bool operator==(const Segment&, const Segment&) = default;
};

using Chunk = xdr::List<Segment, max_segments>;

[[nodiscard]] std::uint64_t length_of(const Chunk& chunk);

struct ReadChunk {
    /// Where its bytes belong, counted from the XID of the whole RPC message.
    std::uint32_t position = 0;
    Chunk segments;

    friend bool operator==(const ReadChunk&, const ReadChunk&) = default;
};

enum class Procedure : std::uint32_t { message = 0, no_message = 1, error = 4 };
enum class ErrorCode : std::uint32_t { version = 1, chunk = 2 };

/// The transport header (RFC 8166 4.2).
struct Header {
    rpc::Xid xid{};
    std::uint32_t version = protocol_version;
    std::uint32_t credits = 0;
    Procedure procedure = Procedure::message;
    xdr::List<ReadChunk, max_chunks> reads;
    xdr::List<Chunk, max_chunks> writes;
    std::optional<Chunk> reply;
    /// With Procedure::error, which has no lists.
    ErrorCode error = ErrorCode::chunk;

    [[nodiscard]] std::size_t encoded_bytes() const;
    /// Makes this the RDMA_ERROR that answers it.
    void turn_into_error(ErrorCode code);

    friend bool operator==(const Header&, const Header&) = default;
};

void encode(xdr::Encoder& out, const Header& header);

/// Fills a fresh `header` and returns the bytes after it. The first four fields are set even on failure.
[[nodiscard]] Result<Bytes, ErrorCode> decode(Bytes received, Header& header);

}  // namespace sluice::rdma
