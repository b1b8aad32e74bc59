#include "nfs4/ops/file_access.h"
#include "nfs4/ops/operations.h"

namespace sluice::nfs4::ops {
namespace {

/// Reads straight into the reply. The caller ends the Bulk item, or rewinds over it.
NfsResult<fs::OpenFile::Read> read_into_reply(Compound& compound, const auto& request, Bytes& data) {
    TRY_LET(file, FileAccess::of(compound, compound.current, request.stateid, share::read));
    const std::size_t room = compound.room() - std::min(compound.room(), xdr::unit);
    const std::size_t count =
        std::min({std::size_t{request.count}, std::size_t{max_io_bytes}, room & ~(xdr::unit - 1)});
    if (count == 0 && request.count > 0) return fail(Status::rep_too_big);
    const MutableBytes target = compound.reply.begin_bulk(count);
    if (!compound.reply.ok()) return fail(Status::delay);
    TRY_LET(read, file.read(request.offset, target, compound.blocking));
    compound.server.statistics.count_read(read.count);
    data = target.first(read.count);
    return read;
}

/// A hole's length takes eight bytes. For fewer zeros than that, a client has sized its buffer for the data alone.
bool is_worth_a_hole(Bytes data) {
    return data.size() >= sizeof(std::uint64_t) && data[0] == std::byte{0} &&
           same_bytes(data.first(data.size() - 1), data.subspan(1));
}

}  // namespace

Streamed handle(Compound& compound, const Read& request) {
    xdr::Encoder& reply = compound.reply;
    const std::size_t eof_at = reply.position();
    reply(false);
    Bytes data;
    TRY_LET(read, read_into_reply(compound, request, data));
    reply.end_bulk(read.count);
    reply.patch(eof_at, read.eof);
    return {};
}

// One segment. Zeros may be called a hole however they are stored (RFC 7862 15.10.3), which costs no system call and is
// right for distributed files too.
Streamed handle(Compound& compound, const ReadPlus& request) {
    xdr::Encoder& reply = compound.reply;
    const std::size_t start = reply.position();
    reply(false, 1U, Content::data, request.offset);
    Bytes data;
    TRY_LET(read, read_into_reply(compound, request, data));
    if (data.empty() || is_worth_a_hole(data)) {
        reply.rewind(start);
        reply(read.eof, data.empty() ? 0U : 1U);
        if (!data.empty())
            reply(ReadPlusSegment{.content = Content::hole, .offset = request.offset, .hole_bytes = data.size()});
        return {};
    }
    reply.end_bulk(read.count, xdr::Encoder::Placement::with_message);  // RFC 8267 6.1 does not list READ_PLUS
    reply.patch(start, read.eof);
    return {};
}

NfsResult<WriteResult> handle(Compound& compound, const Write& request) {
    if (request.stability > Stability::file_sync) return fail(Status::badxdr);
    TRY_LET(file, FileAccess::of(compound, compound.current, request.stateid, share::write));
    TRY_LET(written, file.write(compound, request));
    compound.server.statistics.count_written(written.count);
    return written;
}

NfsResult<Verifier> handle(Compound& compound, const Commit& request) {
    if (request.offset > UINT64_MAX - request.count) return fail(Status::inval);
    if (compound.current.kind == Target::Kind::object) return compound.current.object->commit();
    TRY_LET(node, regular_file(compound.current));
    TRY_LET(distributed, compound.distributed(compound.current.node));
    if (distributed) return distributed->commit();
    TRY(node->commit());
    return compound.server.write_verifier();
}

}  // namespace sluice::nfs4::ops
