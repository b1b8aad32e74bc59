#include <sys/xattr.h>

#include "nfs4/fs/disk_node.h"

namespace sluice::nfs4::fs {
namespace {

constexpr std::string_view user_prefix = "user.";
/// In the user namespace, because the others are closed to an unprivileged daemon.
constexpr std::string_view reserved_prefix = "sluice.";
constexpr const char* record_name = "user.sluice.record";
constexpr auto no_such_xattr = std::errc::no_message_available;

Result<std::string> full_name(std::string_view name, std::errc if_reserved) {
    if (name.empty() || name.find('\0') != std::string_view::npos) return fail(std::errc::invalid_argument);
    if (user_prefix.size() + name.size() > XATTR_NAME_MAX) return fail(std::errc::filename_too_long);
    if (name.starts_with(reserved_prefix)) return fail(if_reserved);
    return std::string(user_prefix).append(name);
}

/// `read` fills a buffer and returns the size. Most values are small, and none is larger than the second try.
template <class Read>
Result<std::vector<std::byte>> read_value(Read read) {
    std::vector<std::byte> value(kibibyte);
    Result<long> size = read(MutableBytes(value));
    if (size == fail(std::errc::result_out_of_range)) {
        value.resize(XATTR_SIZE_MAX);
        size = read(MutableBytes(value));
    }
    TRY(size);
    return std::vector<std::byte>(value.begin(), value.begin() + *size);
}

}  // namespace

Result<std::vector<std::byte>> DiskNode::get_xattr(const Caller& caller, std::string_view name) {
    if (caller.blocking == Blocking::forbidden) return fail(would_block);
    TRY_LET(full, full_name(name, no_such_xattr));
    TRY_LET(fd, descriptor(Blocking::allowed));
    TRY(guard_xattr(caller, *fd, R_OK));
    return read_value([&](MutableBytes buffer) {
        return identity().as(caller, [&] {
            return ::getxattr(ProcPath(fd->get()).c_str(), full.c_str(), buffer.data(), buffer.size());
        });
    });
}

Result<std::vector<std::string>> DiskNode::list_xattrs(const Caller& caller) {
    if (caller.blocking == Blocking::forbidden) return fail(would_block);
    TRY_LET(fd, descriptor(Blocking::allowed));
    TRY(require(caller, *fd, R_OK));
    TRY_LET(all, read_value([&](MutableBytes buffer) {
                return checked(
                    ::listxattr(ProcPath(fd->get()).c_str(), reinterpret_cast<char*>(buffer.data()), buffer.size()));
            }));
    std::vector<std::string> names;
    for (std::string_view rest = text_of(all); !rest.empty();) {
        const std::string_view full = rest.substr(0, rest.find('\0'));
        rest.remove_prefix(std::min(full.size() + 1, rest.size()));
        if (!full.starts_with(user_prefix)) continue;
        if (const std::string_view name = full.substr(user_prefix.size()); !name.starts_with(reserved_prefix)) {
            names.emplace_back(name);
        }
    }
    return names;
}

Result<Change> DiskNode::set_xattr(const Caller& caller, std::string_view name, Bytes value, int flags) {
    TRY_LET(full, full_name(name, std::errc::permission_denied));
    return edit_xattrs(
        caller, [&](const char* path) { return ::setxattr(path, full.c_str(), value.data(), value.size(), flags); });
}

Result<Change> DiskNode::remove_xattr(const Caller& caller, std::string_view name) {
    TRY_LET(full, full_name(name, no_such_xattr));
    return edit_xattrs(caller, [&](const char* path) { return ::removexattr(path, full.c_str()); });
}

Result<Change> DiskNode::edit_xattrs(const Caller& caller, const std::function<int(const char* path)>& call) {
    if (caller.blocking == Blocking::forbidden) return fail(would_block);
    TRY_LET(fd, descriptor(Blocking::allowed));
    TRY(guard_xattr(caller, *fd, W_OK));
    const auto edit = [&]() -> Result<> {
        TRY(identity().as(caller, [&] { return call(ProcPath(fd->get()).c_str()); }));
        return {};
    };
    TRY_LET(change, inode_->measure(fd->get(), edit));
    TRY(sync(*fd));
    return change;
}

Result<Inode::Record> DiskNode::record(Blocking blocking) {
    if (Inode::Record known = inode_->record()) return known;
    if (blocking == Blocking::forbidden) return fail(would_block);
    TRY_LET(fd, descriptor(blocking));
    std::vector<std::byte> value;
    const Result<> read = despite_mode(fd->get(), [&] {
        return read_value([&](MutableBytes buffer) {
                   return checked(::getxattr(ProcPath(fd->get()).c_str(), record_name, buffer.data(), buffer.size()));
               })
            .map([&](std::vector<std::byte> found) { value = std::move(found); });
    });
    if (!read && read.error() != no_such_xattr && read.error() != std::errc::operation_not_supported) {
        return fail(read.error());
    }
    return inode_->set_record(value, false);
}

Result<> DiskNode::set_record(Bytes record, Sync sync) {
    TRY_LET(fd, descriptor(Blocking::allowed));
    const auto store = [&]() -> Result<> {
        TRY(despite_mode(fd->get(), [&] {
            return succeeded(::setxattr(ProcPath(fd->get()).c_str(), record_name, record.data(), record.size(), 0));
        }));
        inode_->set_record(record, true);
        return {};
    };
    TRY(inode_->measure(fd->get(), store));
    return sync == Sync::none ? Result<>() : this->sync(*fd);
}

}  // namespace sluice::nfs4::fs
