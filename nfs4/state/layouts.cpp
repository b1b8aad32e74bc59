#include "nfs4/state/layouts.h"

#include "nfs4/state/delegations.h"

namespace sluice::nfs4::state {
namespace {

constexpr std::chrono::seconds return_patience{10};
constexpr std::chrono::milliseconds stuck_after{600};
constexpr std::chrono::seconds hopeless_after{20};

std::shared_ptr<Layout> layout_of(const File& file, const ClientRef& client) {
    const auto found = std::ranges::find(file.layouts, client, [](const auto& layout) { return layout->client; });
    return found == file.layouts.end() ? nullptr : *found;
}

/// What the client's opens and delegation allow, together.
std::uint32_t access_of(const File& file, const ClientRef& client) {
    std::uint32_t access = 0;
    const auto add = [&](const auto& states) {
        for (const auto& state : states) access |= state->client == client ? state->permit.access : 0;
    };
    add(file.opens);
    add(file.delegations);
    return access;
}

/// Linux can need a new layout to finish the writeback that holds the recalled one. So a client that stays stuck gets
/// one after all, which the next reminder recalls too; and if even that does not help, it is sent to this server.
NfsResult<> check_stuck(Layout& recalled, Instant now) {
    if (!recalled.first_refused) recalled.first_refused = now;
    if (!recalled.refused_since) recalled.refused_since = now;
    if (now - *recalled.first_refused >= hopeless_after) return fail(Status::layoutunavailable);
    if (now - *recalled.refused_since >= stuck_after) return {};
    recalled.remind();
    return fail(Status::recallconflict);
}

NfsResult<> check_grantable(const File& file, IoMode mode, const ClientRef& client) {
    const std::uint32_t access = access_of(file, client);
    if (access == 0) return fail(Status::bad_stateid);
    if (mode == IoMode::read_write && (access & share::write) == 0) return fail(Status::openmode);
    const auto held = layout_of(file, client);
    if (held && (!held->live() || held->forgotten())) return fail(Status::recallconflict);
    if (held && held->recalled() && file.resizers == 0) return check_stuck(*held, file.table.clock.now());
    if (file.resizers > 0 || file.table.clock.now() < file.no_layouts_until) return fail(Status::layouttrylater);
    return {};
}

}  // namespace

NfsResult<LayoutTicket> apply_for_layout(const State& basis, IoMode mode, const Origin& origin) {
    const std::lock_guard lock(basis.file->mutex);
    TRY(check_grantable(*basis.file, mode, origin.client));
    return LayoutTicket{basis.file, mode, basis.file->layout_recalls};
}

NfsResult<Stateid> add_layout(const LayoutTicket& ticket, const fs::NodeRef& node, LayoutType type,
                              std::unique_ptr<LayoutGrant> grant, const Origin& origin) {
    File& file = *ticket.file;
    const std::lock_guard lock(file.mutex);
    TRY(check_grantable(file, ticket.mode, origin.client));
    if (file.layout_recalls != ticket.recalls) return fail(Status::layouttrylater);

    std::shared_ptr<Layout> layout = layout_of(file, origin.client);
    if (layout) {
        layout->advance();
    } else {
        TRY_LET(issued, file.issue<Layout>(origin, node));
        layout = file.layouts.emplace_back(issued);
        layout->type = type;
    }
    (ticket.mode == IoMode::read ? layout->for_reading : layout->for_writing).swap(grant);
    layout->refused_since.reset();
    layout->granted_by = origin.call;
    (ticket.mode == IoMode::read ? layout->seqid_at_read_grant : layout->seqid_at_write_grant) = layout->seqid;
    return layout->id();
}

NfsResult<std::optional<Stateid>> Layout::give_back(std::uint32_t sent_seqid, IoMode mode, bool whole_file) {
    std::unique_ptr<LayoutGrant> reading;  // dropped after the mutex
    std::unique_ptr<LayoutGrant> writing;
    const std::lock_guard lock(file->mutex);
    if (!live()) return fail(Status::bad_stateid);
    // A return from before a grant must not take a layout that the client is using (RFC 8881 12.5.5.2).
    const auto precedes = [&](std::uint32_t seqid_at_grant) {
        return sent_seqid != 0 && static_cast<std::int32_t>(sent_seqid - seqid_at_grant) < 0;
    };
    const bool spares_reading = for_reading && precedes(seqid_at_read_grant);
    const bool spares_writing = for_writing && precedes(seqid_at_write_grant);
    // Refused its answer to a recall, Linux would forget the stateid and deny the next recall, but go on writing.
    if ((spares_reading || spares_writing) && !recalled()) return fail(Status::old_stateid);

    if (whole_file && mode != IoMode::read_write && !spares_reading) reading = std::move(for_reading);
    if (whole_file && mode != IoMode::read && !spares_writing) writing = std::move(for_writing);
    if (for_reading || for_writing) return advance();
    client->drop(*this);
    file->unlist(file->layouts, *this);
    return std::nullopt;
}

bool Layout::is_writable() {
    const std::lock_guard lock(file->mutex);
    return for_writing != nullptr;
}

void Layout::end(Ending ending) {
    std::array<std::unique_ptr<LayoutGrant>, 2> grants;
    {
        const std::lock_guard lock(file->mutex);
        if (!live()) return;
        grants = {std::move(for_reading), std::move(for_writing)};
        client->drop(*this);
    }
    if (ending == Ending::revoked) {
        client->layout_revoked = true;
        for (const auto& grant : grants) {
            if (grant) grant->revoke();
        }
    }
    grants = {};
    // Only now, so that a call that waited for the layout finds the fence already ordered.
    const std::lock_guard lock(file->mutex);
    file->unlist(file->layouts, *this);
}

callback::Callback Layout::new_recall() {
    const CbLayoutRecall recall{
        .type = type, .mode = IoMode::any, .changed = false, .handle = node->handle(), .stateid = advance()};
    return callback::Callback::of(recall, callback::Callback::Urgency::recall);
}

bool Layout::abandoned() const {
    return access_of(*file, client) == 0;
}

void recall_mirror_writes(const Client& client) {
    if (client.count(State::Kind::layout) == 0) return;
    for (const StateRef& held : client.states()) {
        const auto layout = expect<Layout>(held);
        const std::lock_guard lock(held->file->mutex);
        if (layout && (*layout)->type == LayoutType::flexfiles && (*layout)->for_writing) (*layout)->recall();
    }
}

void expect_layout_return(File& file, const ClientRef& client) {
    const auto layout = layout_of(file, client);
    if (layout && access_of(file, client) == 0)
        file.table.look_again(*layout, file.table.clock.now() + return_patience);
}

}  // namespace sluice::nfs4::state
