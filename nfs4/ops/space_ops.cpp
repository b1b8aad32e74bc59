#include <fcntl.h>

#include "nfs4/ops/file_access.h"
#include "nfs4/ops/operations.h"

namespace sluice::nfs4::ops {
namespace {

NfsResult<> change_space(Compound& compound, const auto& request, auto change) {
    TRY_LET(node, regular_file(compound.current));
    TRY_LET(file, FileAccess::of(compound, compound.current, request.stateid, share::write));
    TRY_LET(descriptor, file.local());
    if (request.offset > INT64_MAX || request.length > INT64_MAX - request.offset) return fail(Status::fbig);
    return to_nfs(std::invoke(change, *descriptor, compound.caller_for(*node), request.offset, request.length));
}

}  // namespace

NfsResult<SeekResult> handle(Compound& compound, const Seek& request) {
    TRY(regular_file(compound.current));
    if (request.content > Content::hole) return fail(Status::union_notsupp);
    TRY_LET(file, FileAccess::of(compound, compound.current, request.stateid, share::read));
    TRY_LET(stat, compound.stat(compound.current.node));
    if (request.offset >= stat.size) return fail(Status::nxio);

    // A distributed file counts as all data, which is never wrong.
    Result<std::uint64_t> found = request.content == Content::data ? request.offset : stat.size;
    if (const auto descriptor = file.local()) {
        found = (*descriptor)->seek(request.offset, request.content == Content::data ? SEEK_DATA : SEEK_HOLE);
    }
    if (!found && found.error() == std::errc::no_such_device_or_address) found = stat.size;
    TRY(found);
    return SeekResult{*found >= stat.size, *found};
}

NfsResult<> handle(Compound& compound, const Allocate& request) {
    return change_space(compound, request, &fs::OpenFile::allocate);
}

NfsResult<> handle(Compound& compound, const Deallocate& request) {
    return change_space(compound, request, &fs::OpenFile::punch);
}

// Only reading ahead is acted on: the other hints would change a descriptor or a cache that all clients share.
NfsResult<Bitmap> handle(Compound& compound, const IoAdvise& request) {
    constexpr std::uint64_t most_read_ahead = 64 * mebibyte;
    TRY_LET(file, FileAccess::of(compound, compound.current, request.stateid, share::read));
    const auto descriptor = file.local();
    const std::uint64_t length = request.length == 0 ? most_read_ahead : std::min(request.length, most_read_ahead);
    const bool followed = descriptor && request.hints.has(IoAdvise::Hint::will_need) &&
                          (*descriptor)->advise(request.offset, length, POSIX_FADV_WILLNEED);
    return Bitmap{followed ? IoAdvise::Hint::will_need : IoAdvise::Hint::normal};
}

}  // namespace sluice::nfs4::ops
