#include "nfs4/fs/kernel_locks.h"

#include <fcntl.h>

#include <boost/icl/interval_set.hpp>
#include <limits>

#include "nfs4/fs/kernel.h"

namespace sluice::nfs4::fs {
namespace {

using LockMode = Node::LockMode;
using LockRange = Node::LockRange;

/// No local process can lock anything beyond this.
constexpr std::uint64_t max_offset = std::numeric_limits<off_t>::max();
constexpr std::uint64_t end_of_file = std::numeric_limits<std::uint64_t>::max();

struct flock request_for(LockRange range) {
    const short type = range.mode == LockMode::write ? F_WRLCK : range.mode == LockMode::read ? F_RDLCK : F_UNLCK;
    return {.l_type = type,
            .l_whence = SEEK_SET,
            .l_start = static_cast<off_t>(range.first),
            .l_len = range.last >= max_offset ? 0 : static_cast<off_t>(range.last - range.first + 1)};
}

Result<> lock(int fd, LockRange range) {
    const struct flock request = request_for(range);
    return succeeded(::fcntl(fd, F_OFD_SETLK, &request));
}

}  // namespace

struct KernelLocks::Ranges {
    using Interval = boost::icl::right_open_interval<std::uint64_t>;
    using Set = boost::icl::interval_set<std::uint64_t, std::less, Interval>;

    void record(LockRange range) {
        const Interval bytes(range.first, std::min(range.last, max_offset) + 1);
        read.subtract(bytes);
        write.subtract(bytes);
        if (range.mode != LockMode::none) (range.mode == LockMode::read ? read : write).add(bytes);
    }

    Set read;
    Set write;
};

KernelLocks::KernelLocks() = default;
KernelLocks::~KernelLocks() = default;

Result<std::optional<LockRange>> KernelLocks::set(int fd, LockRange range) {
    if (range.first > max_offset) return std::nullopt;
    // A lock that was in the way may be gone by the time that it is asked for.
    constexpr int attempts = 8;
    for (int attempt = 0; attempt < attempts; ++attempt) {
        const Result<> locked = lock(fd, range);
        if (locked) {
            if (!ranges_) ranges_ = std::make_unique<Ranges>();
            ranges_->record(range);
            return std::nullopt;
        }
        if (locked.error() != would_block) return fail(locked.error());
        TRY_LET(obstacle, test(fd, range));
        if (obstacle) return obstacle;
    }
    return fail(would_block);
}

Result<std::optional<LockRange>> KernelLocks::test(int fd, LockRange range) {
    if (range.first > max_offset || range.mode == LockMode::none) return std::nullopt;
    struct flock found = request_for(range);
    TRY(succeeded(::fcntl(fd, F_OFD_GETLK, &found)));
    if (found.l_type == F_UNLCK) return std::nullopt;
    const auto first = static_cast<std::uint64_t>(found.l_start);
    return LockRange{first, found.l_len == 0 ? end_of_file : first + found.l_len - 1,
                     found.l_type == F_WRLCK ? LockMode::write : LockMode::read};
}

void KernelLocks::clear(int fd) {
    if (ranges_) (void)lock(fd, {0, end_of_file, LockMode::none});
    ranges_.reset();
}

bool KernelLocks::has_write_locks() const {
    return ranges_ && !ranges_->write.empty();
}

Result<> KernelLocks::move(int from, int to) const {
    if (!ranges_) return {};
    for (const auto& bytes : ranges_->read) TRY(lock(to, {bytes.lower(), bytes.upper() - 1, LockMode::read}));
    return lock(from, {0, end_of_file, LockMode::none});
}

}  // namespace sluice::nfs4::fs
