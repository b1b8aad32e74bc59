#include "nfs4/ops/open_by_name.h"

#include "base/mac.h"
#include "nfs4/ops/attribute_table.h"
#include "nfs4/ops/new_attributes.h"

namespace sluice::nfs4::ops {
namespace {

bool is_exclusive(const CreateHow& how) {
    return how.mode >= CreateMode::exclusive;
}

/// An exclusive create must be known again after a restart. Its verifier is folded, with the client's name, into the
/// nanoseconds of the access time. That time stays right to a second, so the client need not set it afterwards.
long stamp_of(const Compound& compound, const CreateHow& how) {
    const Mac mac(compound.server.stable.identity().secret, "exclusive create");
    const Mac::Tag tag = mac.sign(xdr::encode(how.verifier, compound.client().profile.owner));
    return static_cast<long>(xdr::Decoder(tag).read<std::uint64_t>() % std::nano::den);
}

NfsResult<OpenSubject> existing(const Compound& compound, fs::Node& parent, const Open& request, fs::NodeRef node,
                                const NewAttributes& wanted) {
    TRY_LET(listing, parent.stat(compound.blocking));
    OpenSubject subject{.node = std::move(node), .directory = {listing.change, listing.change, true}};
    if (!request.create) return subject;

    if (request.create->mode == CreateMode::unchecked) {
        if (wanted.size == 0U) {
            subject.size = 0;
            subject.attributes_set = {Attribute::size};
        }
        return subject;
    }
    if (!is_exclusive(*request.create)) return fail(Status::exist);
    TRY_LET(stat, subject.node->stat(compound.blocking));
    const bool same_request = S_ISREG(stat.mode) && stat.accessed.tv_nsec == wanted.changes.accessed->tv_nsec &&
                              stat.size == wanted.size.value_or(0);
    if (!same_request) return fail(Status::exist);
    // The owner of a file can set any stamp on it, but nobody gains rights to another's file by guessing one.
    subject.created = stat.uid == compound.caller_for(parent).credentials.uid;
    subject.attributes_set = request.create->attributes.mask;
    return subject;
}

NfsResult<OpenSubject> create(Compound& compound, fs::Node& parent, const Open& request, const NewAttributes& wanted) {
    TRY(require_writable(parent));
    OpenSubject subject{.created = true, .attributes_set = request.create->attributes.mask};
    const auto prepare = [&](const fs::NodeRef& node) -> Result<> {
        if (auto guard = compound.guard(*node)) subject.guard = std::move(*guard);
        return layout_type_of(compound.server, &parent.exported()) ? compound.server.cluster.place(node) : Result<>();
    };
    TRY_LET(made, parent.create(compound.caller_for(parent), request.claim.name,
                                {.attributes = wanted.changes, .prepare = prepare}));
    subject.node = std::move(made.node);
    subject.directory = made.directory;
    subject.descriptor = std::move(made.file);
    if (wanted.size > 0U) subject.size = wanted.size;
    return subject;
}

NfsResult<NewAttributes> attributes_to_create(const Compound& compound, const fs::Node& parent, const CreateHow& how) {
    TRY_LET(wanted, NewAttributes::decode(compound, how.attributes, parent.exported(), false));
    if (is_exclusive(how)) {
        if (!(how.attributes.mask - exclusive_create_attributes).empty()) return fail(Status::inval);
        wanted.changes.accessed = timespec{std::time(nullptr) - 1, stamp_of(compound, how)};
    }
    return std::move(wanted);
}

}  // namespace

NfsResult<OpenSubject> open_by_name(Compound& compound, const Open& request) {
    if (compound.current.kind == Target::Kind::root && !request.create) return fail(Status::noent);
    TRY_LET(parent, directory(compound.current));
    TRY(check_name(request.claim.name));
    TRY_LET(wanted, request.create ? attributes_to_create(compound, *parent, *request.create) : NewAttributes{});

    // Someone else may create the name between the two steps, and even remove it again.
    constexpr int attempts = 4;
    for (int attempt = 0; attempt < attempts; ++attempt) {
        auto found = parent->lookup(compound.caller_for(*parent), request.claim.name);
        if (found) return existing(compound, *parent, request, std::move(*found), wanted);
        if (!request.create || found.error() != std::errc::no_such_file_or_directory) return fail(found.error());
        auto created = create(compound, *parent, request, wanted);
        if (created || created.error() != Status::exist) return created;
    }
    return fail(Status::delay);
}

}  // namespace sluice::nfs4::ops
