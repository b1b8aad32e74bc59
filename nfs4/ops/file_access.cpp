#include "nfs4/ops/file_access.h"

#include <unistd.h>

#include "nfs4/ops/admission.h"
#include "nfs4/state/opens.h"

namespace sluice::nfs4::ops {
namespace {

NfsResult<fs::OpenFileRef> borrow(Compound& compound, fs::Node& node, bool writable) {
    if (!writable || !compound.may_block()) return node.borrow(writable, compound.blocking);
    // Opening for writing ends the kernel lease, so the delegations that rest on it must be back first.
    TRY_HOLD(compound.guard(node));
    return node.borrow(true, compound.blocking);
}

NfsResult<fs::OpenFileRef> open_without_state(Compound& compound, fs::Node& node, std::uint32_t access) {
    if (compound.server.state.recovery.in_grace()) return fail(Status::grace);
    TRY(check_mode(compound, node, access, true));
    // Opened first: while it is open for writing, nobody gets a delegation.
    TRY_LET(descriptor, borrow(compound, node, access == share::write));
    TRY(state::clear_way_for_stateless_io(compound.server.state.files, node.key(), access, compound.origin));
    return std::move(descriptor);
}

NfsResult<fs::OpenFileRef> open_by_state(Compound& compound, const Target& target, const Stateid& stateid,
                                         std::uint32_t access) {
    TRY_LET(held, compound.state_of(stateid, target));
    TRY_LET(permit, state::permit_of(*held));
    const bool covered = (permit.access & access) != 0;
    // A writer may have to read, to fill the rest of a page (RFC 8881 9.1.2).
    if (!covered && access == share::write) return fail(Status::openmode);
    if (!covered) TRY(state::clear_way_for_writers_read(*held, compound.origin));
    if (!covered || permit.uid != compound.caller_for(*target.node).credentials.uid) {
        TRY(check_mode(compound, *target.node, access, true));
    }
    return std::move(permit.descriptor);
}

fs::Sync sync_for(Stability stability) {
    if (stability == Stability::unstable) return fs::Sync::none;
    return stability == Stability::data_sync ? fs::Sync::data : fs::Sync::all;
}

}  // namespace

NfsResult<> check_mode(const Compound& compound, fs::Node& node, std::uint32_t access, bool had_it_open) {
    const fs::Caller caller = compound.caller_for(node);
    const unsigned needed = ((access & share::read) != 0 ? R_OK : 0U) | ((access & share::write) != 0 ? W_OK : 0U);
    TRY_LET(permitted, node.permits(caller, needed));
    if (permitted == needed) return {};
    if (access == share::read) {
        // A client must read a program to run it, and cannot say that this is why.
        TRY_LET(executable, node.permits(caller, X_OK));
        if (executable != 0) return {};
    }
    TRY_LET(stat, node.stat(compound.blocking));
    if (had_it_open && stat.uid == caller.credentials.uid) return {};
    return fail(Status::access);
}

NfsResult<FileAccess> FileAccess::of(Compound& compound, const Target& target, const Stateid& stateid,
                                     std::uint32_t access) {
    if (target.kind == Target::Kind::object) {
        FileAccess object;
        object.elsewhere_ = target.object.get();
        return object;
    }
    TRY_LET(node, regular_file(target));
    if (access == share::write) TRY(require_writable(*node));
    const bool stateless = stateid == anonymous_stateid || stateid == bypass_stateid;
    TRY_LET(descriptor,
            stateless ? open_without_state(compound, *node, access) : open_by_state(compound, target, stateid, access));
    return granted(compound, target.node, std::move(descriptor));
}

NfsResult<FileAccess> FileAccess::granted(const Compound& compound, const fs::NodeRef& node,
                                          fs::OpenFileRef descriptor) {
    TRY_LET(distributed, compound.distributed(node));
    FileAccess access;
    access.node_ = node.get();
    access.descriptor_ = std::move(descriptor);
    access.elsewhere_ = distributed.get();
    access.distributed_ = std::move(distributed);
    return access;
}

NfsResult<fs::OpenFile::Read> FileAccess::read(std::uint64_t offset, MutableBytes target, Blocking blocking) {
    constexpr std::uint64_t last_offset = INT64_MAX;
    if (offset >= last_offset) return fs::OpenFile::Read{0, true};
    target = target.first(std::min(target.size(), last_offset - offset));
    if (elsewhere_ != nullptr) return elsewhere_->read(offset, target, blocking);
    return descriptor_->read(offset, target, blocking);
}

NfsResult<WriteResult> FileAccess::write(const Compound& compound, const Write& request) {
    const Bytes data = request.data.bytes.first(std::min<std::size_t>(request.data.bytes.size(), max_io_bytes));
    if (request.offset > INT64_MAX - data.size()) return fail(Status::fbig);
    const fs::Caller caller =
        node_ != nullptr ? compound.caller_for(*node_)
                         : fs::Caller{credentials_of(compound.call.header.credential, true), compound.blocking};
    if (elsewhere_ != nullptr) return elsewhere_->write(caller, request.offset, data, request.stability);

    // Taken first, so that a loss of these very bytes changes it.
    const Verifier verifier = compound.server.write_verifier();
    const Result<std::size_t> written = descriptor_->write(caller, request.offset, data, sync_for(request.stability));
    if (written) return WriteResult{static_cast<std::uint32_t>(*written), request.stability, verifier};
    const bool into_cache =
        written.error() == std::errc::operation_would_block && request.stability == Stability::unstable;
    return fail(into_cache ? Error(Status::would_block_briefly) : Error(written.error()));
}

NfsResult<> FileAccess::resize(const fs::Caller& caller, std::uint64_t size) {
    if (distributed_) return distributed_->resize(caller, *descriptor_, size);
    return to_nfs(descriptor_->resize(caller, size));
}

NfsResult<fs::OpenFileRef> FileAccess::local() const {
    if (elsewhere_ != nullptr) return fail(Status::notsupp);
    return descriptor_;
}

}  // namespace sluice::nfs4::ops
