#include "transport/rdma/header.h"

namespace sluice::rdma {
namespace {

constexpr std::size_t segment_bytes = 16;

void decode_read_list(xdr::Decoder& in, Header& header) {
    while (in.read<bool>()) {
        const auto position = in.read<std::uint32_t>();
        if (header.reads.empty() || header.reads.back().position != position) {
            if (header.reads.size() == max_chunks) return in.require(false);
            header.reads.emplace_back().position = position;
        }
        Chunk& chunk = header.reads.back().segments;
        if (chunk.size() == max_segments) return in.require(false);
        in(chunk.emplace_back());
    }
}

void decode_write_list(xdr::Decoder& in, Header& header) {
    while (in.read<bool>()) {
        if (header.writes.size() == max_chunks) return in.require(false);
        in(header.writes.emplace_back());
    }
}

}  // namespace

std::uint64_t length_of(const Chunk& chunk) {
    std::uint64_t length = 0;
    for (const Segment& segment : chunk) length += segment.length;
    return length;
}

std::size_t Header::encoded_bytes() const {
    if (procedure == Procedure::error) return (error == ErrorCode::version ? 7 : 5) * xdr::unit;
    std::size_t size = min_header_bytes;
    for (const ReadChunk& chunk : reads) size += chunk.segments.size() * (2 * xdr::unit + segment_bytes);
    for (const Chunk& chunk : writes) size += 2 * xdr::unit + chunk.size() * segment_bytes;
    if (reply) size += xdr::unit + reply->size() * segment_bytes;
    return size;
}

void Header::turn_into_error(ErrorCode code) {
    procedure = Procedure::error;
    error = code;
    reads.clear();
    writes.clear();
    reply.reset();
}

void encode(xdr::Encoder& out, const Header& header) {
    out(header.xid, header.version, header.credits, header.procedure);
    if (header.procedure == Procedure::error) {
        out(header.error);
        if (header.error == ErrorCode::version) out(protocol_version, protocol_version);
        return;
    }
    for (const ReadChunk& chunk : header.reads) {
        for (const Segment& segment : chunk.segments) out(true, chunk.position, segment);
    }
    out(false);
    for (const Chunk& chunk : header.writes) out(true, chunk);
    out(false, header.reply);
}

Result<Bytes, ErrorCode> decode(Bytes received, Header& header) {
    xdr::Decoder in(received);
    in(header.xid, header.version, header.credits, header.procedure);
    if (header.procedure == Procedure::error) {  // its layout is the same in every version
        in(header.error);
        if (header.error == ErrorCode::version) in.take(2 * xdr::unit);
    } else if (header.version != protocol_version) {
        return fail(ErrorCode::version);
    } else {
        in.require(header.procedure == Procedure::message || header.procedure == Procedure::no_message);
        decode_read_list(in, header);
        decode_write_list(in, header);
        if (in.read<bool>()) in(header.reply.emplace());
    }
    if (!in.ok()) return fail(ErrorCode::chunk);
    return in.rest();
}

}  // namespace sluice::rdma
