#include "nfs4/fs/disk_file.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include <limits>

#include "base/transfer.h"
#include "nfs4/fs/services.h"

namespace sluice::nfs4::fs {
namespace {

constexpr std::uint64_t max_offset = std::numeric_limits<off_t>::max();
constexpr std::size_t copy_buffer_bytes = mebibyte;

bool fits(std::uint64_t offset, std::uint64_t length) {
    return offset <= max_offset && length <= max_offset - offset;
}

}  // namespace

DiskFile::DiskFile(std::shared_ptr<Inode> inode, DescriptorRef descriptor, bool writable, SharedFile::Use use)
    : inode_(std::move(inode)), descriptor_(std::move(descriptor)), writable_(writable), use_(use) {}

DiskFile::~DiskFile() {
    descriptor_.reset();
    inode_->shared_file()->release(writable_, use_);
}

Result<OpenFile::Read> DiskFile::read(std::uint64_t offset, MutableBytes target, Blocking blocking) {
    if (offset >= max_offset) return Read{0, true};
    target = target.first(std::min<std::uint64_t>(target.size(), max_offset - offset - 1));
    if (blocking == Blocking::forbidden) return read_from_memory(offset, target);
    TRY_LET(count, checked(transfer(target.size(), [&](std::size_t done) {
                return ::pread(descriptor(), target.data() + done, target.size() - done, offset + done);
            })));
    return judge_full_read(offset, count, target.size());
}

Result<OpenFile::Read> DiskFile::read_into(Pipe& pipe, std::uint64_t offset, std::size_t size) {
    if (!fits(offset, size)) return fail(std::errc::invalid_argument);
    TRY_LET(count, pipe.fill(descriptor(), offset, size));
    return judge_full_read(offset, count, size);
}

Result<OpenFile::Read> DiskFile::judge_full_read(std::uint64_t offset, std::size_t count, std::size_t wanted) {
    TRY_LET(result, judge_end(offset, count));
    // No bytes and no end would be an error to a client; the file has only just grown.
    if (count == 0 && wanted > 0) result.eof = true;
    return result;
}

Result<OpenFile::Read> DiskFile::read_from_memory(std::uint64_t offset, MutableBytes target) {
    FileSystem& file_system = inode_->file_system();
    // tmpfs refuses RWF_NOWAIT, and has nothing to wait for but swap.
    const bool resident = file_system.is_in_memory() && !inode_->services().swap_in_use;
    if (!resident && !file_system.reads_without_waiting) return fail(would_block);

    // Getting one byte more than was asked shows, with no second call, that the file goes on.
    std::byte beyond{};
    const std::array<iovec, 2> parts{{{target.data(), target.size()}, {&beyond, 1}}};
    const long count = ::preadv2(descriptor(), parts.data(), parts.size(), offset, resident ? 0 : RWF_NOWAIT);
    if (count < 0) {
        if (errno == EOPNOTSUPP) file_system.reads_without_waiting = false;
        return fail(would_block);
    }
    if (static_cast<std::size_t>(count) > target.size()) return Read{target.size(), false};
    TRY_LET(result, judge_end(offset, count));
    if (!result.eof && result.count < target.size()) return fail(would_block);
    return result;
}

Result<OpenFile::Read> DiskFile::judge_end(std::uint64_t offset, std::size_t count) {
    TRY_LET(status, status_of(descriptor()));
    return Read{count, offset + count >= status.size};
}

/// Reading the mode costs a tenth of what taking on the caller's groups does.
Identity::Reach DiskFile::reach_of(const Caller& caller) const {
    if (caller.credentials.uid == 0 || !inode_->services().identity.privileged()) return Identity::Reach::write;
    const Result<Status> status = status_of(descriptor());
    return status && (status->mode & S_ISGID) == 0 ? Identity::Reach::write : Identity::Reach::anything;
}

template <class Call>
Result<long> DiskFile::modify(const Caller& caller, std::uint64_t offset, std::uint64_t length, Sync sync, Call call) {
    if (!writable_) return fail(std::errc::bad_file_descriptor);
    if (!fits(offset, length)) return fail(std::errc::file_too_large);
    const std::uint64_t ticket = inode_->durability().before_write();
    inode_->changes().begin();
    const Result<long> result = inode_->services().identity.as(caller, call, reach_of(caller));
    inode_->changes().end(result.has_value());
    if (result) TRY(inode_->durability().after_write(ticket, descriptor(), sync));
    return result;
}

Result<std::size_t> DiskFile::write(const Caller& caller, std::uint64_t offset, Bytes data, Sync sync) {
    if (data.empty() && writable_) return 0;
    if (caller.blocking == Blocking::forbidden) {
        return sync == Sync::none ? write_to_memory(caller, offset, data) : fail(would_block);
    }
    return modify(caller, offset, data.size(), sync, [&] {
        return transfer(data.size(), [&](std::size_t done) {
            return ::pwrite(descriptor(), data.data() + done, data.size() - done, offset + done);
        });
    });
}

Result<std::size_t> DiskFile::write_to_memory(const Caller& caller, std::uint64_t offset, Bytes data) {
    FileSystem& file_system = inode_->file_system();
    if (!file_system.writes_without_waiting) return fail(would_block);
    if (inode_->services().identity.needs_worker(caller, Identity::Reach::write)) return fail(would_block);
    const iovec part{const_cast<std::byte*>(data.data()), data.size()};
    const Result<long> count = modify(caller, offset, data.size(), Sync::none,
                                      [&] { return ::pwritev2(descriptor(), &part, 1, offset, RWF_NOWAIT); });
    if (count == static_cast<long>(data.size())) return data.size();
    if (count == fail(std::errc::invalid_argument) || count == fail(std::errc::operation_not_supported)) {
        file_system.writes_without_waiting = false;
    }
    // A worker writes all of it again, and gets the error if there is a real one.
    return fail(would_block);
}

Result<> DiskFile::resize(const Caller& caller, std::uint64_t size) {
    TRY(modify(caller, size, 0, Sync::all, [&] { return ::ftruncate(descriptor(), size); }));
    return {};
}

Result<> DiskFile::allocate(const Caller& caller, std::uint64_t offset, std::uint64_t length) {
    TRY(modify(caller, offset, length, Sync::all, [&] { return ::fallocate(descriptor(), 0, offset, length); }));
    return {};
}

Result<> DiskFile::punch(const Caller& caller, std::uint64_t offset, std::uint64_t length) {
    TRY(modify(caller, offset, length, Sync::all,
               [&] { return ::fallocate(descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, length); }));
    return {};
}

Result<std::uint64_t> DiskFile::seek(std::uint64_t offset, int whence) {
    if (offset > max_offset) return fail(std::errc::no_such_device_or_address);
    return checked(::lseek(descriptor(), offset, whence));
}

Result<> DiskFile::advise(std::uint64_t offset, std::uint64_t length, int advice) {
    if (offset > max_offset) return {};
    const int error = ::posix_fadvise(descriptor(), offset, fits(offset, length) ? length : 0, advice);
    if (error != 0) return fail(static_cast<std::errc>(error));
    return {};
}

Result<std::uint64_t> DiskFile::copy_from(const Caller& caller, OpenFile& source, std::uint64_t source_offset,
                                          std::uint64_t offset, std::uint64_t length) {
    if (!fits(source_offset, length)) return fail(std::errc::invalid_argument);
    std::uint64_t done = 0;
    while (done < length) {
        Result<std::size_t> count = modify(caller, offset + done, length - done, Sync::none, [&] {
            auto from = static_cast<off_t>(source_offset + done);
            auto to = static_cast<off_t>(offset + done);
            return ::copy_file_range(source.descriptor(), &from, descriptor(), &to, length - done, 0);
        });
        if (count == fail(std::errc::cross_device_link) || count == fail(std::errc::operation_not_supported)) {
            count = copy_through_buffer(caller, source, source_offset + done, offset + done, length - done);
        }
        TRY(count);
        if (*count == 0) break;
        done += *count;
    }
    return done;
}

Result<std::size_t> DiskFile::copy_through_buffer(const Caller& caller, OpenFile& source, std::uint64_t source_offset,
                                                  std::uint64_t offset, std::uint64_t length) {
    std::vector<std::byte> buffer(std::min<std::uint64_t>(length, copy_buffer_bytes));
    TRY_LET(got, source.read(source_offset, buffer, Blocking::allowed));
    return write({caller.credentials}, offset, Bytes(buffer).first(got.count), Sync::none);
}

Result<> DiskFile::clone_from(const Caller& caller, OpenFile& source, std::uint64_t source_offset, std::uint64_t offset,
                              std::uint64_t length) {
    const file_clone_range range{source.descriptor(), source_offset, length, offset};
    TRY(modify(caller, offset, length, Sync::all, [&] { return ::ioctl(descriptor(), FICLONERANGE, &range); }));
    return {};
}

}  // namespace sluice::nfs4::fs
