#pragma once

#include <bit>
#include <initializer_list>

#include "nfs4/proto/types.h"

namespace sluice::nfs4 {

/// The attributes that Sluice knows (RFC 8881 5.6, 5.7; RFC 7862 12; RFC 8275; RFC 8276; RFC 9754).
enum class Attribute : std::uint32_t {
    supported_attrs = 0,
    type = 1,
    fh_expire_type = 2,
    change = 3,
    size = 4,
    link_support = 5,
    symlink_support = 6,
    named_attr = 7,
    fsid = 8,
    unique_handles = 9,
    lease_time = 10,
    rdattr_error = 11,
    acl = 12,
    aclsupport = 13,
    cansettime = 15,
    case_insensitive = 16,
    case_preserving = 17,
    chown_restricted = 18,
    filehandle = 19,
    fileid = 20,
    files_avail = 21,
    files_free = 22,
    files_total = 23,
    homogeneous = 26,
    maxfilesize = 27,
    maxlink = 28,
    maxname = 29,
    maxread = 30,
    maxwrite = 31,
    mode = 33,
    no_trunc = 34,
    numlinks = 35,
    owner = 36,
    owner_group = 37,
    rawdev = 41,
    space_avail = 42,
    space_free = 43,
    space_total = 44,
    space_used = 45,
    time_access = 47,
    time_access_set = 48,
    time_create = 50,
    time_delta = 51,
    time_metadata = 52,
    time_modify = 53,
    time_modify_set = 54,
    mounted_on_fileid = 55,
    fs_layout_types = 62,
    layout_blksize = 65,
    suppattr_exclcreat = 75,
    clone_blksize = 77,
    mode_umask = 81,
    xattr_support = 82,
    open_arguments = 86,
};

/// bitmap4, cut to the bits that mean something here.
class Bitmap {
public:
    static constexpr std::uint32_t bits = 96;

    constexpr Bitmap() = default;
    template <class Bit>
    constexpr Bitmap(std::initializer_list<Bit> members) {
        for (const Bit bit : members) set(bit);
    }

    constexpr void set(auto bit) { words_[index(bit) / 32] |= 1U << (index(bit) % 32); }
    [[nodiscard]] constexpr bool has(auto bit) const {
        return (words_[index(bit) / 32] >> (index(bit) % 32) & 1U) != 0;
    }
    [[nodiscard]] constexpr bool empty() const { return *this == Bitmap{}; }

    friend constexpr bool operator==(const Bitmap&, const Bitmap&) = default;
    friend constexpr Bitmap operator&(Bitmap left, const Bitmap& right) {
        for (std::size_t i = 0; i < left.words_.size(); ++i) left.words_[i] &= right.words_[i];
        left.has_higher_bits_ = false;
        return left;
    }
    friend constexpr Bitmap operator|(Bitmap left, const Bitmap& right) {
        for (std::size_t i = 0; i < left.words_.size(); ++i) left.words_[i] |= right.words_[i];
        return left;
    }
    friend constexpr Bitmap operator-(Bitmap left, const Bitmap& right) {
        for (std::size_t i = 0; i < left.words_.size(); ++i) left.words_[i] &= ~right.words_[i];
        return left;
    }

    /// Visits the members in rising order, which is their order on the wire.
    void for_each(auto&& visit) const {
        for (std::uint32_t i = 0; i < words_.size(); ++i) {
            for (std::uint32_t word = words_[i]; word != 0; word &= word - 1) {
                visit(static_cast<Attribute>(i * 32 + std::countr_zero(word)));
            }
        }
    }

    template <class Io, class Self>
    static void fields(Io& io, Self& self) {
        std::uint32_t count = self.words_.size();
        while (count > 0 && self.words_[count - 1] == 0) --count;
        io(count);
        for (std::uint32_t i = 0; i < count && io.ok(); ++i) {
            std::uint32_t higher = 0;
            io(i < self.words_.size() ? self.words_[i] : higher);
            if constexpr (!std::is_const_v<Self>) self.has_higher_bits_ |= higher != 0;
        }
    }

private:
    static constexpr std::uint32_t index(auto bit) { return static_cast<std::uint32_t>(bit); }

    std::array<std::uint32_t, bits / 32> words_{};
    bool has_higher_bits_ = false;
};

/// fattr4: the values of the attributes in `mask`, one after another.
struct Attributes {
    Bitmap mask;
    Bytes values;
    static void fields(auto& io, auto& self) { io(self.mask, self.values); }
};

/// nfsace4 (RFC 8881 6.2.1).
struct Ace {
    enum class Type : std::uint32_t { allow = 0, deny = 1, audit = 2, alarm = 3 };

    Type type = Type::allow;
    std::uint32_t flags = 0;
    std::uint32_t access_mask = 0;
    std::string_view who;
    static void fields(auto& io, auto& self) { io(self.type, self.flags, self.access_mask, self.who); }
};

}  // namespace sluice::nfs4
