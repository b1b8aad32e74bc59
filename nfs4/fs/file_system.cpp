#include "nfs4/fs/file_system.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include <limits>

#include "base/log.h"

namespace sluice::nfs4::fs {
namespace {

bool supports_xattr(int fd, const char* name) {
    return ::fgetxattr(fd, name, nullptr, 0) >= 0 || errno != EOPNOTSUPP;
}

}  // namespace

FileSystem::FileSystem(UniqueFd directory, std::atomic<std::uint64_t>& write_verifier)
    : directory_(std::move(directory)), write_verifier_(write_verifier) {
    struct statfs facts {};
    ::fstatfs(directory_.get(), &facts);
    switch (facts.f_type) {
        case EXT4_SUPER_MAGIC: kind_ = Kind::ext4; break;
        case XFS_SUPER_MAGIC: kind_ = Kind::xfs; break;
        case BTRFS_SUPER_MAGIC: kind_ = Kind::btrfs; break;
        case TMPFS_MAGIC: kind_ = Kind::memory; break;
        case OVERLAYFS_SUPER_MAGIC: kind_ = Kind::overlay; break;
        default: break;
    }
    reads_without_waiting = writes_without_waiting = is_local();

    const auto block_bytes = static_cast<std::uint32_t>(facts.f_bsize);
    const std::uint64_t ext4_max_blocks = std::numeric_limits<std::uint32_t>::max();
    const long max_links = ::fpathconf(directory_.get(), _PC_LINK_MAX);
    traits_ = {
        .max_file_bytes = kind_ == Kind::ext4 ? ext4_max_blocks * block_bytes : std::numeric_limits<off_t>::max(),
        .max_links = max_links > 0 ? static_cast<std::uint32_t>(max_links) : std::numeric_limits<int>::max(),
        .block_bytes = block_bytes,
        .acls = supports_xattr(directory_.get(), "system.posix_acl_access"),
        .xattrs = supports_xattr(directory_.get(), "user.probe")};
}

Result<> FileSystem::sync() {
    return syncs_.run([&] {
        return unwatched_.cover([&] {
            return succeeded(::syncfs(directory_.get())).or_else([&](std::errc cause) { report_loss(cause); });
        });
    });
}

void FileSystem::report_loss(std::errc cause) {
    ++write_verifier_;
    log::error("written data may not have reached the disk ({}); clients will send their uncommitted writes again",
               std::make_error_code(cause).message());
}

void FileSystem::check_unwatched_writes() {
    // A failure may be any file's, so it shows in the verifier alone.
    if (!unwatched_.empty()) (void)sync();
}

}  // namespace sluice::nfs4::fs
