// Preloaded into a daemon, this makes its disk misbehave for chosen files. The orders are files in the folder
// $STORE_FAULTS, each named after the file that it is about:
//
//   FILE.hold        Writes and truncates wait if they start at or beyond this order's size, N.
//                    FILE.held.N then appears.
//   FILE.full        Writes that reach beyond this order's size fail with ENOSPC.
//   FILE.lose        The next fsync loses the first page, fails with EIO, and removes this order.
//   FILE.unreadable  Reading its extended attributes fails with EIO.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <string>

namespace {

constexpr useconds_t poll_microseconds = 2000;
constexpr std::size_t page_bytes = 4096;

/// Where the orders for the file behind a link in /proc would be, less their ending.
std::string orders_for(const std::string& link) {
    std::array<char, 4096> path{};
    const ssize_t size = ::readlink(link.c_str(), path.data(), path.size());
    const std::string_view opened(path.data(), size > 0 ? size : 0);
    const char* folder = ::secure_getenv("STORE_FAULTS");
    if (folder == nullptr || !opened.starts_with('/')) return "/dev/null/none";
    return folder + std::string(opened.substr(opened.rfind('/')));
}

std::string orders_for(int file) {
    return orders_for("/proc/self/fd/" + std::to_string(file));
}

std::optional<off_t> size_of(const std::string& path) {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 ? std::optional(status.st_size) : std::nullopt;
}

void wait_while_held(const std::string& orders, off_t offset) {
    for (std::optional<off_t> from; (from = size_of(orders + ".hold")) && offset >= *from;) {
        ::mknod((orders + ".held." + std::to_string(*from)).c_str(), S_IFREG | S_IRUSR, 0);
        ::usleep(poll_microseconds);
    }
}

int fail_with(int error) {
    errno = error;
    return -1;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
extern "C" ssize_t pwrite(int file, const void* data, std::size_t size, off_t offset) {
    const std::string orders = orders_for(file);
    wait_while_held(orders, offset);
    const auto room = size_of(orders + ".full");
    if (room && offset + static_cast<off_t>(size) > *room) return fail_with(ENOSPC);
    return ::syscall(SYS_pwrite64, file, data, size, offset);
}

extern "C" ssize_t pwrite64(int file, const void* data, std::size_t size, off64_t offset) {
    return pwrite(file, data, size, offset);
}

extern "C" int ftruncate(int file, off_t length) noexcept {
    wait_while_held(orders_for(file), length);
    return static_cast<int>(::syscall(SYS_ftruncate, file, length));
}

extern "C" ssize_t getxattr(const char* path, const char* name, void* value, std::size_t size) noexcept {
    if (size_of(orders_for(path) + ".unreadable")) return fail_with(EIO);
    return ::syscall(SYS_getxattr, path, name, value, size);
}

extern "C" int fsync(int file) {
    if (::unlink((orders_for(file) + ".lose").c_str()) != 0) return static_cast<int>(::syscall(SYS_fsync, file));
    ::fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, page_bytes);
    return fail_with(EIO);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
