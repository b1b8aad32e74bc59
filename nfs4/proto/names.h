#pragma once

#include <string>

#include "nfs4/proto/attributes.h"
#include "transport/rpc/message.h"

/// File handles, names and attributes.
namespace sluice::nfs4 {

struct PutFh {
    static constexpr auto op = Op::putfh;
    using Response = Nothing;
    Bytes handle;
    static void fields(auto& io, auto& self) { io(self.handle); }
};

struct PutRootFh {
    static constexpr auto op = Op::putrootfh;
    using Response = Nothing;
    static void fields(auto& /*io*/, auto& /*self*/) {}
};

struct PutPubFh {
    static constexpr auto op = Op::putpubfh;
    using Response = Nothing;
    static void fields(auto& /*io*/, auto& /*self*/) {}
};

struct GetFh {
    static constexpr auto op = Op::getfh;
    using Response = Bytes;
    static void fields(auto& /*io*/, auto& /*self*/) {}
};

struct SaveFh {
    static constexpr auto op = Op::savefh;
    using Response = Nothing;
    static void fields(auto& /*io*/, auto& /*self*/) {}
};

struct RestoreFh {
    static constexpr auto op = Op::restorefh;
    using Response = Nothing;
    static void fields(auto& /*io*/, auto& /*self*/) {}
};

struct Lookup {
    static constexpr auto op = Op::lookup;
    using Response = Nothing;
    std::string_view name;
    static void fields(auto& io, auto& self) { io(self.name); }
};

struct LookupParent {
    static constexpr auto op = Op::lookupp;
    using Response = Nothing;
    static void fields(auto& /*io*/, auto& /*self*/) {}
};

using Flavors = xdr::List<rpc::Flavor, 4>;

struct Secinfo {
    static constexpr auto op = Op::secinfo;
    using Response = Flavors;
    std::string_view name;
    static void fields(auto& io, auto& self) { io(self.name); }
};

struct SecinfoNoName {
    static constexpr auto op = Op::secinfo_no_name;
    using Response = Flavors;
    enum class Style : std::uint32_t { current, parent };

    Style style{};
    static void fields(auto& io, auto& self) { io(self.style); }
};

namespace access_bit {
inline constexpr std::uint32_t read = 0x1;
inline constexpr std::uint32_t lookup = 0x2;
inline constexpr std::uint32_t modify = 0x4;
inline constexpr std::uint32_t extend = 0x8;
inline constexpr std::uint32_t remove = 0x10;
inline constexpr std::uint32_t execute = 0x20;
inline constexpr std::uint32_t xattr_read = 0x40;
inline constexpr std::uint32_t xattr_write = 0x80;
inline constexpr std::uint32_t xattr_list = 0x100;
}  // namespace access_bit

struct AccessResult {
    std::uint32_t supported = 0;
    std::uint32_t granted = 0;
    static void fields(auto& io, auto& self) { io(self.supported, self.granted); }
};

struct Access {
    static constexpr auto op = Op::access;
    using Response = AccessResult;
    std::uint32_t wanted = 0;
    static void fields(auto& io, auto& self) { io(self.wanted); }
};

struct GetAttr {
    static constexpr auto op = Op::getattr;
    using Response = Attributes;
    Bitmap wanted;
    static void fields(auto& io, auto& self) { io(self.wanted); }
};

struct SetAttr {
    static constexpr auto op = Op::setattr;
    using Response = Bitmap;
    Stateid stateid;
    Attributes attributes;
    static void fields(auto& io, auto& self) { io(self.stateid, self.attributes); }
};

struct Verify {
    static constexpr auto op = Op::verify;
    using Response = Nothing;
    Attributes attributes;
    static void fields(auto& io, auto& self) { io(self.attributes); }
};

struct NVerify {
    static constexpr auto op = Op::nverify;
    using Response = Nothing;
    Attributes attributes;
    static void fields(auto& io, auto& self) { io(self.attributes); }
};

struct CreateResult {
    ChangeInfo change;
    Bitmap attributes_set;
    static void fields(auto& io, auto& self) { io(self.change, self.attributes_set); }
};

struct Create {
    static constexpr auto op = Op::create;
    using Response = CreateResult;
    FileType type{};
    std::string_view name;
    Attributes attributes;
    std::string_view link_target;
    std::uint32_t device_major = 0;
    std::uint32_t device_minor = 0;

    static void fields(auto& io, auto& self) {
        io(self.type);
        if (self.type == FileType::symlink) io(self.link_target);
        if (self.type == FileType::block || self.type == FileType::character) io(self.device_major, self.device_minor);
        io(self.name, self.attributes);
    }
};

struct Remove {
    static constexpr auto op = Op::remove;
    using Response = ChangeInfo;
    std::string_view name;
    static void fields(auto& io, auto& self) { io(self.name); }
};

struct RenameResult {
    ChangeInfo source;
    ChangeInfo target;
    static void fields(auto& io, auto& self) { io(self.source, self.target); }
};

struct Rename {
    static constexpr auto op = Op::rename;
    using Response = RenameResult;
    std::string_view old_name;
    std::string_view new_name;
    static void fields(auto& io, auto& self) { io(self.old_name, self.new_name); }
};

struct Link {
    static constexpr auto op = Op::link;
    using Response = ChangeInfo;
    std::string_view name;
    static void fields(auto& io, auto& self) { io(self.name); }
};

struct ReadLink {
    static constexpr auto op = Op::readlink;
    using Response = xdr::Bulk;
    static void fields(auto& /*io*/, auto& /*self*/) {}
};

/// After READDIR's verifier, each entry follows a true; then come a false and the end-of-directory flag.
struct DirectoryEntry {
    std::uint64_t cookie = 0;
    std::string_view name;
    Attributes attributes;
    static void fields(auto& io, auto& self) { io(self.cookie, self.name, self.attributes); }
};

struct ReadDir {
    static constexpr auto op = Op::readdir;
    using Response = Verifier;
    std::uint64_t cookie = 0;
    Verifier verifier{};
    std::uint32_t name_bytes_hint = 0;
    std::uint32_t max_bytes = 0;
    Bitmap wanted;
    static void fields(auto& io, auto& self) {
        io(self.cookie, self.verifier, self.name_bytes_hint, self.max_bytes, self.wanted);
    }
};

struct GetXattr {
    static constexpr auto op = Op::getxattr;
    using Response = Bytes;
    std::string_view name;
    static void fields(auto& io, auto& self) { io(self.name); }
};

struct SetXattr {
    static constexpr auto op = Op::setxattr;
    using Response = ChangeInfo;
    enum class Option : std::uint32_t { either, create, replace };

    Option option{};
    std::string_view name;
    Bytes value;
    static void fields(auto& io, auto& self) { io(self.option, self.name, self.value); }
};

struct ListXattrsResult {
    std::uint64_t cookie = 0;
    std::vector<std::string> names;
    bool eof = false;
    static void fields(auto& io, auto& self) { io(self.cookie, self.names, self.eof); }
};

struct ListXattrs {
    static constexpr auto op = Op::listxattrs;
    using Response = ListXattrsResult;
    std::uint64_t cookie = 0;
    std::uint32_t max_bytes = 0;
    static void fields(auto& io, auto& self) { io(self.cookie, self.max_bytes); }
};

struct RemoveXattr {
    static constexpr auto op = Op::removexattr;
    using Response = ChangeInfo;
    std::string_view name;
    static void fields(auto& io, auto& self) { io(self.name); }
};

}  // namespace sluice::nfs4
