#include "nfs4/ops/file_access.h"
#include "nfs4/ops/operations.h"

namespace sluice::nfs4::ops {
namespace {

/// Below this, two copies cost less than the hand-off that a pipe needs.
constexpr std::size_t min_piped_bytes = 256 * kibibyte;

struct Data : fs::OpenFile::Read {
    /// In the reply, as a Bulk item that is still to be ended. Nothing if they are in its tail instead.
    std::optional<Bytes> bytes;
};

/// Only a reply's last bytes can go in a pipe, and they cannot be cached.
bool takes_pipe(Compound& compound, std::uint64_t offset, std::size_t count) {
    rpc::Call& call = compound.call;
    const bool suits = count >= min_piped_bytes && call.pipes != nullptr && Pipe::fits(offset, count) &&
                       compound.index + 1 == compound.operations && !compound.cache_this;
    if (suits && !call.tail) call.tail = call.pipes->take();
    return suits && call.tail;
}

/// Null if the bytes have to be copied after all. Holes are, when the caller wants to see them.
NfsResult<std::optional<Data>> read_into_tail(Compound& compound, fs::OpenFile& file, std::uint64_t offset,
                                              std::size_t count, bool shows_holes) {
    if (!compound.may_block()) return fail(Status::would_block_briefly);
    const bool at_hole = shows_holes && file.seek(offset, SEEK_DATA) != offset;
    const auto read = at_hole ? fail(std::errc{}) : file.read_into(*compound.call.tail, offset, count);
    if (!read || read->count == 0) {
        compound.call.tail.reset();
        return std::nullopt;
    }
    compound.reply(static_cast<std::uint32_t>(read->count));
    return Data{*read};
}

NfsResult<Data> read_data(Compound& compound, FileAccess& file, std::uint64_t offset, std::size_t count,
                          bool shows_holes) {
    if (fs::OpenFile* local = file.local_file(); local != nullptr && takes_pipe(compound, offset, count)) {
        TRY_LET(piped, read_into_tail(compound, *local, offset, count, shows_holes));
        if (piped) return *piped;
    }
    const MutableBytes target = compound.reply.begin_bulk(count);
    if (!compound.reply.ok()) return fail(Status::delay);
    TRY_LET(read, file.read(offset, target, compound.blocking));
    return Data{read, target.first(read.count)};
}

template <class Request>
NfsResult<Data> read_into_reply(Compound& compound, const Request& request) {
    // Holes take no room in the reply, so nothing else keeps one call from reading on and on.
    if (compound.bytes_read >= max_io_bytes && !compound.may_block()) return fail(Status::would_block);
    TRY_LET(file, FileAccess::of(compound, compound.current, request.stateid, share::read));
    const std::size_t room = compound.room() - std::min(compound.room(), xdr::unit);
    const std::size_t count =
        std::min({std::size_t{request.count}, std::size_t{max_io_bytes}, room & ~(xdr::unit - 1)});
    if (count == 0 && request.count > 0) return fail(Status::rep_too_big);
    TRY_LET(data, read_data(compound, file, request.offset, count, std::is_same_v<Request, ReadPlus>));
    compound.bytes_read += data.count;
    compound.server.statistics.count_read(data.count);
    return data;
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
    TRY_LET(read, read_into_reply(compound, request));
    if (read.bytes) reply.end_bulk(read.count);
    reply.patch(eof_at, read.eof);
    return {};
}

// One segment. Zeros may be called a hole however they are stored (RFC 7862 15.10.3), which costs no system call and is
// right for distributed files too.
Streamed handle(Compound& compound, const ReadPlus& request) {
    xdr::Encoder& reply = compound.reply;
    const std::size_t start = reply.position();
    reply(false, 1U, Content::data, request.offset);
    TRY_LET(read, read_into_reply(compound, request));
    if (read.count == 0 || (read.bytes && is_worth_a_hole(*read.bytes))) {
        reply.rewind(start);
        reply(read.eof, read.count == 0 ? 0U : 1U);
        if (read.count > 0)
            reply(ReadPlusSegment{.content = Content::hole, .offset = request.offset, .hole_bytes = read.count});
        return {};
    }
    // RFC 8267 6.1 does not list READ_PLUS.
    if (read.bytes) reply.end_bulk(read.count, xdr::Encoder::Placement::with_message);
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
