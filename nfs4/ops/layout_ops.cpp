#include "nfs4/ops/attribute_table.h"
#include "nfs4/ops/file_access.h"
#include "nfs4/ops/operations.h"
#include "nfs4/state/layouts.h"

namespace sluice::nfs4::ops {
namespace {

NfsResult<> check_range(std::uint64_t offset, std::uint64_t length) {
    if (length != to_the_end && length > UINT64_MAX - offset) return fail(Status::inval);
    return {};
}

/// The current file, if it has layouts. Otherwise it fails with `without`.
NfsResult<std::shared_ptr<DistributedFile>> current_distributed(const Compound& compound, Status without) {
    TRY(require_handle(compound.current));
    if (!compound.server.cluster.has_data_servers()) return fail(Status::notsupp);
    if (!regular_file(compound.current)) return fail(Status::wrong_type);
    TRY_LET(distributed, compound.distributed(compound.current.node));
    if (!distributed) return fail(without);
    return std::move(distributed);
}

Streamed get_layout(Compound& compound, const LayoutGet& request) {
    // A file that holds its own bytes, or was placed under another `layout` setting, is served from here.
    TRY_LET(distributed, current_distributed(compound, Status::layoutunavailable));
    const fs::NodeRef& node = compound.current.node;
    if (request.type != distributed->layout_type()) {
        const bool offered = request.type == layout_type_of(compound.server, &node->exported());
        return fail(offered ? Status::layoutunavailable : Status::unknown_layouttype);
    }
    if (request.mode != IoMode::read && request.mode != IoMode::read_write) return fail(Status::badiomode);
    if (request.length == 0 || request.length < request.min_length) return fail(Status::inval);
    TRY(check_range(request.offset, request.length));
    if (request.mode == IoMode::read_write) TRY(require_writable(*node));
    TRY_LET(basis, compound.state_of(request.stateid, compound.current));
    if (compound.server.state.recovery.in_grace()) return fail(Status::grace);
    // A layout serves all of a client's users, and lets them read. An open with fewer rights than that is served here.
    if (!check_mode(compound, *node, request.mode == IoMode::read ? share::read : share::both, true))
        return fail(Status::layoutunavailable);

    if (request.mode == IoMode::read_write) {
        TRY_LET(stat, node->stat(compound.blocking));
        if (is_set_id(stat.mode)) return fail(Status::layoutunavailable);
    }

    TRY_LET(ticket, state::apply_for_layout(*basis, request.mode, compound.origin));
    TRY_LET(granted, distributed->grant(compound.client().profile.id, request.mode, compound.caller_for(*node)));
    LayoutGetResult result{.return_on_close = true,
                           .layouts = {{0, to_the_end, request.mode, request.type, granted.body}}};
    if (xdr::encode(result.layouts).size() > request.max_bytes) return fail(Status::toosmall);
    TRY_LET(stateid, state::add_layout(ticket, node, request.type, std::move(granted.grant), compound.origin));
    result.stateid = compound.current.stateid = stateid;
    compound.reply(result);
    return {};
}

NfsResult<std::optional<Stateid>> return_file_layout(Compound& compound, const LayoutReturn& request) {
    TRY_LET(distributed, current_distributed(compound, Status::bad_stateid));
    if (request.length == 0) return fail(Status::inval);
    TRY(check_range(request.offset, request.length));

    // After a restart a client may still have errors to report about a layout that is gone (RFC 8881 18.44.3).
    const bool from_earlier_run = request.reclaim || request.stateid == anonymous_stateid;
    if (from_earlier_run) {
        if (!compound.server.state.recovery.in_grace()) return fail(Status::no_grace);
        TRY(check_mode(compound, *compound.current.node, share::write, true));
        TRY(distributed->report_return(request.body, compound.blocking));
        return std::nullopt;
    }
    TRY_LET(layout, compound.state_of<state::Layout>(request.stateid));
    TRY(distributed->report_return(request.body, compound.blocking));
    const std::uint32_t seqid = request.stateid == current_stateid ? 0 : request.stateid.seqid;
    return layout->give_back(seqid, request.mode, request.offset == 0 && request.length == to_the_end);
}

}  // namespace

Streamed handle(Compound& compound, const LayoutGet& request) {
    const Streamed result = get_layout(compound, request);
    constexpr bool will_signal = false;
    if (!result && result.error() == Status::layouttrylater)
        return compound.refuse(Status::layouttrylater, will_signal);
    return result;
}

NfsResult<std::optional<std::uint64_t>> handle(Compound& compound, const LayoutCommit& request) {
    TRY_LET(distributed, current_distributed(compound, Status::badlayout));
    TRY(require_writable(*compound.current.node));
    TRY(check_range(request.offset, request.length));
    if (request.last_byte_written >= compound.current.node->exported().traits().max_file_bytes)
        return fail(Status::fbig);
    if (request.reclaim) {
        TRY(compound.server.state.recovery.admit_reclaim(compound.client()));
        TRY(check_mode(compound, *compound.current.node, share::write, true));
    } else {
        // After a restart or a revocation. Linux ignores BADLAYOUT, but would fail an fsync for a bad stateid.
        const auto layout = compound.state_of<state::Layout>(request.stateid);
        if (!layout) return fail(Status::badlayout);
        if (!(*layout)->is_writable()) return fail(Status::badiomode);
    }
    return distributed->commit_layout(request.last_byte_written);
}

NfsResult<std::optional<Stateid>> handle(Compound& compound, const LayoutReturn& request) {
    using enum LayoutReturn::Scope;
    if (!compound.server.cluster.has_data_servers()) return fail(Status::notsupp);
    if (request.mode < IoMode::read || request.mode > IoMode::any) return fail(Status::badiomode);
    if (request.scope == file) return return_file_layout(compound, request);
    if (request.scope != file_system && request.scope != all) return fail(Status::inval);
    if (request.scope == file_system) TRY(any_node(compound.current));
    if (compound.client().count(state::State::Kind::layout) == 0) return std::nullopt;
    if (!compound.may_block()) return fail(Status::would_block);

    for (const state::StateRef& held : compound.client().states()) {
        const auto layout = state::expect<state::Layout>(held);
        const bool in_scope = request.scope == all || &held->node->exported() == &compound.current.node->exported();
        if (layout && in_scope && (*layout)->type == request.type)
            std::ignore = (*layout)->give_back(0, request.mode, true);
    }
    return std::nullopt;
}

Streamed handle(Compound& compound, const GetDeviceInfo& request) {
    using enum GetDeviceInfo::Notification;
    if (!compound.server.cluster.has_data_servers()) return fail(Status::notsupp);
    if (request.type != LayoutType::files && request.type != LayoutType::flexfiles)
        return fail(Status::unknown_layouttype);
    TRY_LET(body, compound.server.cluster.describe(request.device, request.type));
    const auto needed = static_cast<std::uint32_t>(2 * xdr::unit + body.size());
    if (request.max_bytes != 0 && request.max_bytes < needed) return compound.refuse(Status::toosmall, needed);
    // A device ID never changes its meaning, so these notifications are never due. Linux caches a device only with
    // them.
    compound.reply(GetDeviceInfoResult{request.type, request.max_bytes == 0 ? Bytes{} : body,
                                       request.notifications & Bitmap{change, removal}});
    return {};
}

NfsResult<> handle(Compound& compound, const LayoutError& request) {
    TRY_LET(distributed, current_distributed(compound, Status::bad_stateid));
    TRY(compound.state_of<state::Layout>(request.stateid));
    return distributed->report_errors(request.errors);
}

NfsResult<> handle(Compound& compound, const LayoutStats& request) {
    TRY_LET(distributed, current_distributed(compound, Status::bad_stateid));
    TRY(compound.state_of<state::Layout>(request.stateid));
    distributed->report_statistics(request.device, request.body);
    return {};
}

}  // namespace sluice::nfs4::ops
