#include "nfs4/ops/owner_names.h"

#include <fmt/format.h>
#include <grp.h>
#include <pwd.h>

#include <charconv>

namespace sluice::nfs4::ops {
namespace {

template <class Record>
NfsResult<std::uint32_t> id_named(std::string_view name,
                                  int (*look_up)(const char*, Record*, char*, std::size_t, Record**),
                                  std::uint32_t Record::*id) {
    if (name.empty()) return fail(Status::inval);
    std::uint32_t number = 0;
    const auto [end, error] = std::from_chars(name.begin(), name.end(), number);
    if (error == std::errc{} && end == name.end() && number != UINT32_MAX) return number;

    const std::string local_name(name.substr(0, name.rfind('@')));
    if (local_name.find('\0') != std::string::npos) return fail(Status::badowner);
    std::vector<char> scratch(256 * kibibyte);  // a group's record lists all its members
    Record record{};
    Record* found = nullptr;
    look_up(local_name.c_str(), &record, scratch.data(), scratch.size(), &found);
    if (found == nullptr) return fail(Status::badowner);
    return record.*id;
}

}  // namespace

void encode_owner(xdr::Encoder& encoder, std::uint32_t id) {
    const fmt::format_int digits(id);
    encoder(std::string_view(digits.data(), digits.size()));
}

NfsResult<std::uint32_t> user_named(std::string_view name) {
    return id_named(name, getpwnam_r, &passwd::pw_uid);
}

NfsResult<std::uint32_t> group_named(std::string_view name) {
    return id_named(name, getgrnam_r, &group::gr_gid);
}

}  // namespace sluice::nfs4::ops
