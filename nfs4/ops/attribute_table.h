#pragma once

#include "nfs4/ops/compound.h"

/// The attributes that can be read, in one table.
namespace sluice::nfs4::ops {

/// What one file's attributes are made from.
struct AttributeSource {
    const Shared& server;
    std::uint32_t minor_version = 0;
    /// Null for the directory of exports.
    fs::Export* exported = nullptr;
    Bytes handle;
    fs::Stat stat;
    fs::Space space;
    fs::Acl acl;

    /// Whether to ask a client that holds a write delegation what it has changed. That can mean a wait.
    enum class Writers { ask, ignore };

    /// Gathers what `wanted` needs for `target`.
    static NfsResult<AttributeSource> of(Compound& compound, const Target& target, const Bitmap& wanted,
                                         Writers writers = Writers::ask);
};

inline constexpr Bitmap write_only_attributes{Attribute::time_access_set, Attribute::time_modify_set,
                                              Attribute::mode_umask};
inline constexpr Bitmap writable_attributes =
    write_only_attributes |
    Bitmap{Attribute::size, Attribute::acl, Attribute::mode, Attribute::owner, Attribute::owner_group};
/// The access time keeps an exclusive create's verifier.
inline constexpr Bitmap exclusive_create_attributes = writable_attributes - Bitmap{Attribute::time_access_set};
inline constexpr Bitmap space_attributes{Attribute::files_avail, Attribute::files_free, Attribute::files_total,
                                         Attribute::space_avail, Attribute::space_free, Attribute::space_total};

[[nodiscard]] Bitmap supported_attributes(const fs::Export* exported, std::uint32_t minor_version);
[[nodiscard]] std::optional<LayoutType> layout_type_of(const Shared& server, const fs::Export* exported);

/// Writes a fattr4 of those in `wanted` that are supported.
void encode_attributes(xdr::Encoder& encoder, const AttributeSource& source, const Bitmap& wanted);

}  // namespace sluice::nfs4::ops
