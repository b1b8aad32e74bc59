#include "pnfs/metadata/adoption.h"

#include <unordered_set>

#include "pnfs/metadata/tree.h"

namespace sluice::pnfs::metadata {

namespace fs = nfs4::fs;

namespace {

struct Claim {
    Placement placement;
    Placement::Owner claimant;
    [[nodiscard]] bool is_rightful() const { return placement.owner == claimant; }
};

/// Fails if the file cannot be read, since it may be the one that owns the objects.
Result<std::optional<Claim>> claim_of(const Context& context, fs::Node& file) {
    const auto record = file.record(Blocking::allowed);
    const auto stat = record ? file.stat(Blocking::allowed) : fail(record.error());
    if (!stat && stat.error() == static_cast<std::errc>(ESTALE)) return std::nullopt;
    TRY(stat);
    auto placement = context.codec.decode(**record);
    if (!placement) return std::nullopt;
    return Claim{std::move(*placement), Placement::Owner::of(*stat)};
}

nfs4::NfsResult<> grant(const Context& context, FileTable& files, const fs::NodeRef& node, Claim& claim) {
    claim.placement.owner = claim.claimant;
    TRY(node->set_record(context.codec.encode(claim.placement), fs::Sync::all));
    if (!Record(context, node, claim.placement).needs_mending()) return {};
    // The journal knew the file by its old handle.
    TRY_LET(file, files.find(node, Blocking::allowed));
    if (!file) return {};
    const File::Lock state = file->lock();
    state->record.mark_changed(Record::Urgency::in_cache);
    return state->save();
}

}  // namespace

Result<AdoptionReport, std::string> adopt(const Context& context, FileTable& files, const fs::NodeRef& top) {
    std::unordered_set<ObjectId, RandomBytesHash> owned;
    bool complete = true;
    for (const fs::Export* exported : context.exports.exports()) {
        complete = complete && walk(context.exports, exported->root(), [&](const fs::NodeRef& file) {
                       const auto claim = claim_of(context, *file);
                       if (claim && *claim && (*claim)->is_rightful()) owned.insert((*claim)->placement.object);
                       return claim.has_value();
                   });
    }

    AdoptionReport report;
    complete = complete && walk(context.exports, top, [&](const fs::NodeRef& file) {
                   auto read = claim_of(context, *file);
                   if (!read) return false;
                   std::optional<Claim>& claim = *read;
                   if (!claim || claim->is_rightful()) return true;
                   if (!owned.insert(claim->placement.object).second) return ++report.copies, true;
                   ++report.adopted;
                   return grant(context, files, file, *claim).has_value();
               });
    if (!complete) return fail(std::string("some files could not be read or changed; mend that and run it again"));
    return report;
}

}  // namespace sluice::pnfs::metadata
