#include "nfs4/ops/new_attributes.h"

#include "nfs4/ops/acl_mapping.h"
#include "nfs4/ops/attribute_table.h"
#include "nfs4/ops/owner_names.h"

namespace sluice::nfs4::ops {
namespace {

NfsResult<mode_t> read_mode(xdr::Decoder& values, mode_t allowed) {
    const auto mode = values.read<std::uint32_t>();
    if ((mode & ~allowed) != 0) return fail(Status::inval);
    return mode;
}

NfsResult<timespec> read_time(xdr::Decoder& values) {
    const auto time = values.read<std::optional<Time>>();
    if (!time) return timespec{0, UTIME_NOW};
    if (time->nanoseconds >= std::nano::den) return fail(Status::inval);
    return timespec{time->seconds, time->nanoseconds};
}

NfsResult<> store(auto& field, auto value) {
    TRY(value);
    field = std::move(*value);
    return {};
}

NfsResult<> read_one(Attribute attribute, xdr::Decoder& values, NewAttributes& target, bool for_directory) {
    fs::Changes& changes = target.changes;
    switch (attribute) {
        case Attribute::size: target.size = values.read<std::uint64_t>(); return {};
        case Attribute::acl: return store(changes.acl, to_posix(values.read<std::vector<Ace>>(), for_directory));
        case Attribute::mode: return store(changes.mode, read_mode(values, ALLPERMS));
        case Attribute::owner: return store(changes.uid, user_named(values.read<std::string_view>()));
        case Attribute::owner_group: return store(changes.gid, group_named(values.read<std::string_view>()));
        case Attribute::time_access_set: return store(changes.accessed, read_time(values));
        case Attribute::time_modify_set: return store(changes.modified, read_time(values));
        case Attribute::mode_umask:
            if (changes.mode) return fail(Status::inval);
            TRY(store(changes.mode, read_mode(values, ALLPERMS)));
            return store(changes.umask, read_mode(values, ACCESSPERMS));
        default: return fail(Status::inval);
    }
}

}  // namespace

NfsResult<NewAttributes> NewAttributes::decode(const Compound& compound, const Attributes& attributes,
                                               const fs::Export& exported, bool for_directory) {
    if (!(attributes.mask - supported_attributes(&exported, compound.minor_version)).empty()) {
        return fail(Status::attrnotsupp);
    }
    NewAttributes decoded;
    xdr::Decoder values(attributes.values);
    NfsResult<> result;
    attributes.mask.for_each([&](Attribute attribute) {
        if (result) result = read_one(attribute, values, decoded, for_directory);
    });
    if (!values.ok() || (result && !values.rest().empty())) return fail(Status::badxdr);
    TRY(result);
    if (decoded.size > exported.traits().max_file_bytes) return fail(Status::fbig);
    return decoded;
}

}  // namespace sluice::nfs4::ops
