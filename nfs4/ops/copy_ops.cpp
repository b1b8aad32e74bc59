#include "nfs4/ops/file_access.h"
#include "nfs4/ops/operations.h"

namespace sluice::nfs4::ops {
namespace {

NfsResult<fs::OpenFileRef> local_file(Compound& compound, const Target& target, const Stateid& stateid,
                                      std::uint32_t access) {
    TRY(require_handle(target));
    if (!regular_file(target)) return fail(Status::wrong_type);
    TRY_LET(file, FileAccess::of(compound, target, stateid, access));
    return file.local();
}

/// From the saved file to the current one (RFC 7862 15.2.3, 15.13.3).
NfsResult<CopyPlan> plan_of(Compound& compound, const auto& request) {
    TRY_LET(source, local_file(compound, compound.saved, request.source, share::read));
    TRY_LET(target, local_file(compound, compound.current, request.target, share::write));
    TRY_LET(stat, compound.stat(compound.saved.node));
    if (request.source_offset > stat.size || request.length > stat.size - request.source_offset)
        return fail(Status::inval);
    const std::uint64_t length = request.length != 0 ? request.length : stat.size - request.source_offset;
    if (request.target_offset > INT64_MAX - length) return fail(Status::fbig);

    const bool overlaps = request.source_offset < request.target_offset + length &&
                          request.target_offset < request.source_offset + length;
    if (overlaps && compound.saved.node->key() == compound.current.node->key()) return fail(Status::inval);
    return CopyPlan{compound.caller_for(*compound.current.node),
                    source,
                    target,
                    compound.current.node,
                    request.source_offset,
                    request.target_offset,
                    length};
}

}  // namespace

NfsResult<CopyResult> handle(Compound& compound, const Copy& request) {
    if (request.source_servers != 0) return fail(Status::notsupp);
    TRY_LET(plan, plan_of(compound, request));
    CopyResult result{.progress = {.verifier = compound.server.write_verifier()}, .consecutive = true};

    if (!request.synchronous && plan.length > CopyPlan::piece_bytes && compound.client().callbacks.has_path()) {
        const Stateid job{1, compound.server.state.files.new_stateid()};
        if (compound.server.copies.start(job, plan, compound.origin)) {
            result.progress.job = job;
            return result;
        }
    }
    TRY_LET(copied, plan.copy_piece(0));
    result.progress.count = copied;
    result.synchronous = true;
    return result;
}

NfsResult<> handle(Compound& compound, const Clone& request) {
    TRY_LET(plan, plan_of(compound, request));
    return to_nfs(
        plan.target->clone_from(plan.caller, *plan.source, plan.source_offset, plan.target_offset, request.length));
}

NfsResult<OffloadStatusResult> handle(Compound& compound, const OffloadStatus& request) {
    TRY(require_handle(compound.current));
    return compound.server.copies.status(request.job, compound.client());
}

NfsResult<> handle(Compound& compound, const OffloadCancel& request) {
    TRY(require_handle(compound.current));
    return compound.server.copies.cancel(request.job, compound.client());
}

}  // namespace sluice::nfs4::ops
