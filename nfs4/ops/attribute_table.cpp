#include "nfs4/ops/attribute_table.h"

#include <climits>

#include "nfs4/ops/acl_mapping.h"
#include "nfs4/ops/owner_names.h"
#include "nfs4/proto/open.h"
#include "nfs4/state/delegations.h"

namespace sluice::nfs4::ops {
namespace {

using Source = const AttributeSource&;
using Out = xdr::Encoder&;
using std::uint32_t;
using std::uint64_t;

constexpr uint64_t root_fileid = 1;

FileType type_of(mode_t mode) {
    switch (mode & S_IFMT) {
        case S_IFDIR: return FileType::directory;
        case S_IFBLK: return FileType::block;
        case S_IFCHR: return FileType::character;
        case S_IFLNK: return FileType::symlink;
        case S_IFSOCK: return FileType::socket;
        case S_IFIFO: return FileType::fifo;
        default: return FileType::regular;
    }
}

Time time_of(const timespec& time) {
    return {time.tv_sec, static_cast<uint32_t>(time.tv_nsec)};
}

const fs::Export::Traits& traits_of(const fs::Export* exported) {
    static constexpr fs::Export::Traits of_root{.max_file_bytes = INT64_MAX, .max_links = 1, .block_bytes = 4096};
    return exported != nullptr ? exported->traits() : of_root;
}

uint64_t mounted_on(Source source) {
    const bool is_top = source.exported != nullptr && S_ISDIR(source.stat.mode) &&
                        source.stat.inode == source.exported->root()->key().inode;
    // Short enough for programs with 32-bit inode numbers.
    return is_top ? (source.exported->id() & INT32_MAX) | (root_fileid << 1U) : source.stat.inode;
}

void encode_layout_types(Out out, Source source) {
    // An optional and a list of at most one look the same on the wire.
    out(layout_type_of(source.server, source.exported));
}

/// What OPEN takes (RFC 9754 3): access, denial, wishes, claims and ways to create.
void encode_open_arguments(Out out, Source /*source*/) {
    using enum CreateMode;
    out(Bitmap{share::read, share::write, share::both}, Bitmap{0U, share::read, share::write, share::both},
        Bitmap{share::want_any_delegation >> 8U, share::want_no_delegation >> 8U, share::want_cancel >> 8U},
        Bitmap{Claim::name, Claim::previous, Claim::delegated_name, Claim::handle, Claim::delegated_handle},
        Bitmap{unchecked, guarded, exclusive, exclusive_with_attributes});
}

template <auto value>
void constant(Out out, Source /*source*/) {
    out(value);
}

struct Row {
    Attribute attribute;
    void (*encode)(Out, Source);
};

// clang-format off
using enum Attribute;
constexpr auto rows = std::to_array<Row>({
    {supported_attrs,    [](Out out, Source s) { out(supported_attributes(s.exported, s.minor_version)); }},
    {type,               [](Out out, Source s) { out(type_of(s.stat.mode)); }},
    {fh_expire_type,     constant<0U>},  // persistent
    {change,             [](Out out, Source s) { out(s.stat.change); }},
    {size,               [](Out out, Source s) { out(s.stat.size); }},
    {link_support,       constant<true>},
    {symlink_support,    constant<true>},
    {named_attr,         constant<false>},
    {fsid,               [](Out out, Source s) { out(s.exported != nullptr ? s.exported->id() : 0, uint64_t{0}); }},
    {unique_handles,     constant<false>},
    {lease_time,         [](Out out, Source s) { out(static_cast<uint32_t>(s.server.lease.count())); }},
    {rdattr_error,       constant<Status::ok>},
    {acl,                [](Out out, Source s) { encode_acl(out, s.acl, S_ISDIR(s.stat.mode)); }},
    {aclsupport,         [](Out out, Source s) { out(traits_of(s.exported).acls ? 3U : 0U); }},  // ALLOW and DENY
    {cansettime,         constant<true>},
    {case_insensitive,   constant<false>},
    {case_preserving,    constant<true>},
    {chown_restricted,   constant<true>},
    {filehandle,         [](Out out, Source s) { out(s.handle); }},
    {fileid,             [](Out out, Source s) { out(s.stat.inode); }},
    {files_avail,        [](Out out, Source s) { out(s.space.available_files); }},
    {files_free,         [](Out out, Source s) { out(s.space.free_files); }},
    {files_total,        [](Out out, Source s) { out(s.space.total_files); }},
    {homogeneous,        constant<true>},
    {maxfilesize,        [](Out out, Source s) { out(traits_of(s.exported).max_file_bytes); }},
    {maxlink,            [](Out out, Source s) { out(traits_of(s.exported).max_links); }},
    {maxname,            constant<uint32_t{NAME_MAX}>},
    {maxread,            constant<uint64_t{max_io_bytes}>},
    {maxwrite,           constant<uint64_t{max_io_bytes}>},
    {mode,               [](Out out, Source s) { out(s.stat.mode & ALLPERMS); }},
    {no_trunc,           constant<true>},
    {numlinks,           [](Out out, Source s) { out(s.stat.links); }},
    {owner,              [](Out out, Source s) { encode_owner(out, s.stat.uid); }},
    {owner_group,        [](Out out, Source s) { encode_owner(out, s.stat.gid); }},
    {rawdev,             [](Out out, Source s) { out(s.stat.device_major, s.stat.device_minor); }},
    {space_avail,        [](Out out, Source s) { out(s.space.available_bytes); }},
    {space_free,         [](Out out, Source s) { out(s.space.free_bytes); }},
    {space_total,        [](Out out, Source s) { out(s.space.total_bytes); }},
    {space_used,         [](Out out, Source s) { out(s.stat.used_bytes); }},
    {time_access,        [](Out out, Source s) { out(time_of(s.stat.accessed)); }},
    {time_create,        [](Out out, Source s) { out(time_of(s.stat.born)); }},
    {time_delta,         constant<Time{0, 1}>},
    {time_metadata,      [](Out out, Source s) { out(time_of(s.stat.changed)); }},
    {time_modify,        [](Out out, Source s) { out(time_of(s.stat.modified)); }},
    {mounted_on_fileid,  [](Out out, Source s) { out(mounted_on(s)); }},
    {fs_layout_types,    encode_layout_types},
    {layout_blksize,     [](Out out, Source s) { out(traits_of(s.exported).block_bytes); }},
    {suppattr_exclcreat, [](Out out, Source s) {
        out(exclusive_create_attributes & supported_attributes(s.exported, s.minor_version)); }},
    {clone_blksize,      [](Out out, Source s) { out(traits_of(s.exported).block_bytes); }},
    {xattr_support,      [](Out out, Source s) { out(traits_of(s.exported).xattrs); }},
    {open_arguments,     encode_open_arguments},
});
// clang-format on

constexpr auto encoders = [] {
    std::array<void (*)(Out, Source), Bitmap::bits> by_number{};
    for (const Row& row : rows) by_number[static_cast<std::size_t>(row.attribute)] = row.encode;
    return by_number;
}();

constexpr Bitmap readable = [] {
    Bitmap all;
    for (const Row& row : rows) all.set(row.attribute);
    return all;
}();

fs::Stat stat_of_root(const Shared& server) {
    // Its entries depend on the rules, which only a start or a reload changes.
    const auto& exports = server.exports.exports();
    uint64_t version = server.stable.identity().boot;
    for (const fs::Export* exported : exports) version = version * 31 + exported->id();
    return {.mode = S_IFDIR | 0555,
            .links = static_cast<uint32_t>(2 + exports.size()),
            .inode = root_fileid,
            .change = version};
}

}  // namespace

Bitmap supported_attributes(const fs::Export* exported, std::uint32_t minor_version) {
    Bitmap supported = readable | write_only_attributes;
    if (minor_version < 2) supported = supported - Bitmap{clone_blksize, mode_umask, xattr_support, open_arguments};
    return traits_of(exported).acls ? supported : supported - Bitmap{acl};
}

std::optional<LayoutType> layout_type_of(const Shared& server, const fs::Export* exported) {
    if (!server.cluster.has_data_servers() || exported == nullptr) return std::nullopt;
    switch (exported->rules().layout) {
        case config::Layout::striped: return LayoutType::files;
        case config::Layout::mirrored: return LayoutType::flexfiles;
        default: return std::nullopt;
    }
}

NfsResult<AttributeSource> AttributeSource::of(Compound& compound, const Target& target, const Bitmap& wanted,
                                               Writers writers) {
    Shared& shared = compound.server;
    AttributeSource source{.server = shared, .minor_version = compound.minor_version, .handle = target.handle};
    if (target.kind == Target::Kind::root) {
        source.stat = stat_of_root(shared);
        return source;
    }
    TRY_LET(node, any_node(target));
    source.exported = &node->exported();
    const bool wants_acl = wanted.has(Attribute::acl) && source.exported->traits().acls;
    const bool wants_space = !(wanted & space_attributes).empty();
    if ((wants_acl || wants_space) && !compound.may_block()) return fail(Status::would_block);

    TRY_LET(found, compound.stat(target.node));
    source.stat = found;
    if (writers == Writers::ask && node->type() == S_IFREG &&
        !(wanted & Bitmap{change, size, time_metadata, time_modify}).empty()) {
        TRY(state::add_writers_changes(shared.state.files, node->key(), source.stat, compound.writer_query,
                                       compound.origin));
    }
    if (wants_acl) TRY(node->acl().map([&](fs::Acl read) { source.acl = std::move(read); }));
    if (wants_space) {
        TRY_LET(room, layout_type_of(shared, source.exported) ? shared.cluster.space(*source.exported)
                                                              : NfsResult<fs::Space>(source.exported->space()));
        source.space = room;
    }
    return source;
}

void encode_attributes(xdr::Encoder& encoder, const AttributeSource& source, const Bitmap& wanted) {
    const Bitmap present = wanted & readable & supported_attributes(source.exported, source.minor_version);
    encoder(present);
    encoder.opaque([&] {
        present.for_each([&](Attribute attribute) { encoders[static_cast<std::size_t>(attribute)](encoder, source); });
    });
}

}  // namespace sluice::nfs4::ops
