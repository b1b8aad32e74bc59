#include "pnfs/store/object.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/log.h"

namespace sluice::pnfs::store {

using nfs4::NfsResult;
using nfs4::Status;

namespace {

constexpr std::uint64_t max_offset = INT64_MAX;
constexpr std::uint64_t stat_block_bytes = 512;
constexpr std::size_t max_overlapping_calls = 256;

void raise_to(std::atomic<std::uint64_t>& value, std::uint64_t least) {
    std::uint64_t known = value.load();
    while (known < least && !value.compare_exchange_weak(known, least)) continue;
}

}  // namespace

Object::Object(const ObjectId& id, const Directory& directory, WriteVerifier& verifier)
    : id_(id), directory_(directory), verifier_(verifier) {}

Object::~Object() {
    if (is_worth_keeping()) std::ignore = sync();
    forget_file();
}

Result<> Object::load() {
    if (loaded_) return {};
    const std::lock_guard lock(mutex_);
    if (loaded_) return {};
    TRY_LET(file, directory_.open(id_));
    struct stat status {};
    if (file && ::fstat(file.get(), &status) != 0) return fail_with_errno();
    length_ = status.st_size;
    file_ = file.release();
    loaded_ = true;
    return {};
}

Object::Use Object::use(Blocking blocking) {
    return blocking == Blocking::allowed ? Use(uses_) : Use(uses_, std::try_to_lock);
}

void Object::on_eviction() {
    const std::lock_guard lock(mutex_);
    if (ordered_by_) ordered_by_->raise_floor(latest_call());
}

bool Object::is_unfenced(const Authority& authority, Serial serial) {
    const std::lock_guard lock(mutex_);
    return authority.is_recent(serial) && !authority.is_deposed() &&
           (ordered_by_.get() != &authority || serial > latest_call());
}

Serial Object::latest_call() const {
    return taken_.empty() ? overtaken_ : *taken_.rbegin();
}

bool Object::take_turn(const AuthorityRef& authority, Serial serial, Serial floor) {
    const std::lock_guard lock(mutex_);
    if (authority->is_deposed()) return false;
    if (std::exchange(ordered_by_, authority) != authority) {
        overtaken_ = {};
        taken_.clear();
    }
    if (serial <= overtaken_ || !taken_.insert(serial).second) return false;
    overtaken_ = std::max({overtaken_, floor, taken_.size() > max_overlapping_calls ? *taken_.begin() : Serial{}});
    taken_.erase(taken_.begin(), taken_.upper_bound(overtaken_));
    return true;
}

Result<> Object::check(std::optional<std::uint64_t> min_length) const {
    if (!min_length || (file_ >= 0 && length_ >= *min_length)) return {};
    log::error("{} is {}, so part of a file is lost", object_path(id_), file_ < 0 ? "missing" : "too short");
    return fail(std::errc::io_error);
}

Result<std::size_t> Object::read(std::uint64_t offset, MutableBytes target, Blocking blocking) const {
    const std::uint64_t length = length_;
    const std::size_t wanted = offset < length ? std::min<std::uint64_t>(target.size(), length - offset) : 0;
    for (std::size_t done = 0; done < wanted;) {
        const iovec rest{target.data() + done, wanted - done};
        const ssize_t count = ::preadv2(file_, &rest, 1, static_cast<off_t>(offset + done),
                                        blocking == Blocking::allowed ? 0 : RWF_NOWAIT);
        if (count <= 0 && blocking == Blocking::forbidden) return fail(std::errc::operation_would_block);
        if (count <= 0) return fail(std::errc::io_error);
        done += count;
    }
    return wanted;
}

Result<> Object::write(std::uint64_t offset, Bytes data) {
    if (offset > max_offset - data.size()) return fail(std::errc::file_too_large);
    if (file_ < 0) TRY(create());
    while (!data.empty()) {
        const ssize_t count = ::pwrite(file_, data.data(), data.size(), static_cast<off_t>(offset));
        if (count < 0) return fail_with_errno();
        offset += count;
        data = data.subspan(count);
        raise_to(length_, offset);
        stamp_ = wall_clock_nanoseconds();
        unsynced_writes_.add();
    }
    return {};
}

Result<> Object::create() {
    const std::lock_guard lock(mutex_);
    if (file_ >= 0) return {};
    TRY_LET(file, directory_.create(id_));
    is_new_ = true;
    file_ = file.release();
    return {};
}

Result<std::uint64_t> Object::next_data(std::uint64_t offset) const {
    if (offset >= length_) return UINT64_MAX;
    const off_t found = ::lseek(file_, static_cast<off_t>(offset), SEEK_DATA);
    if (found < 0 && errno != ENXIO) return fail_with_errno();
    return found < 0 ? UINT64_MAX : static_cast<std::uint64_t>(found);
}

Result<> Object::sync() {
    return syncs_.run([this] { return unsynced_writes_.cover([this] { return sync_file(); }); });
}

Result<> Object::sync_file() {
    if (file_ < 0) return {};
    const std::uint64_t length = length_;
    if (::fsync(file_) != 0) {
        // The kernel reports the loss once, so other writers learn of it from the verifier.
        const auto failure = fail_with_errno();
        verifier_.change();
        // The failed pages stay cached as if they were written, and would hide the loss from a repair.
        ::posix_fadvise(file_, 0, 0, POSIX_FADV_DONTNEED);
        log::error("{}: {}", object_path(id_), std::make_error_code(failure.value()).message());
        return fail(nfs4::fs::as_sync_failure(failure.value()));
    }
    raise_to(synced_length_, length);
    if (is_new_ && directory_.syncs_name_with_new_file()) name_is_synced_ = true;
    return sync_name();
}

Result<> Object::sync_name() {
    if (name_is_synced_) return {};
    // The kernel reports that loss once, too.
    TRY(directory_.sync_name(id_).or_else([this](std::errc) { verifier_.change(); }));
    name_is_synced_ = true;
    return {};
}

Result<control::ObjectState> Object::state() {
    // The stamp is read before the length: a write that this report misses then shows in the next.
    const std::int64_t exact = stamp_;
    const int file = file_;
    if (file < 0) return control::ObjectState{};
    struct stat status {};
    if (::fstat(file, &status) != 0) return fail_with_errno();
    if (status.st_nlink == 0) return fail(std::errc::io_error);
    TRY(sync_name());
    const std::int64_t stamp = exact != 0 ? exact : status.st_mtim.tv_sec * std::nano::den + status.st_mtim.tv_nsec;
    return control::ObjectState{.exists = true,
                                .length = static_cast<std::uint64_t>(status.st_size),
                                .synced_length = synced_length_,
                                .used_bytes = status.st_blocks * stat_block_bytes,
                                .stamp = stamp,
                                .stamp_is_exact = exact != 0,
                                .nanoseconds_since_write = std::max<std::int64_t>(wall_clock_nanoseconds() - stamp, 0)};
}

std::optional<control::ObjectState> Object::state_at_once(const AuthorityRef& authority, Serial serial, bool fence) {
    const std::unique_lock exclusive(uses_, std::try_to_lock);
    if (!exclusive || !loaded_ || (file_ >= 0 && !name_is_synced_) || has_unproven_length()) return std::nullopt;
    auto found = state();
    if (!found || (fence && !take_turn(authority, serial, serial))) return std::nullopt;
    if (fence) ++generation_;
    found->fenced = fence;
    return *found;
}

bool Object::was_written_since(std::int64_t stamp) const {
    const std::int64_t exact = stamp_;
    return exact != 0 && exact != stamp;
}

NfsResult<std::unique_lock<std::shared_mutex>> Object::begin_fence(const AuthorityRef& authority, Serial serial) {
    if (!take_turn(authority, serial, serial)) return fail(Status::old_stateid);
    // From here on no client starts new I/O, so the wait below ends.
    ++generation_;
    std::unique_lock exclusive(uses_);
    const std::lock_guard lock(mutex_);
    if (ordered_by_ != authority || overtaken_ != serial) return fail(Status::old_stateid);
    return exclusive;
}

NfsResult<> Object::fence(const AuthorityRef& authority, Serial serial, std::optional<std::uint64_t> cut) {
    TRY_LET(exclusive, begin_fence(authority, serial));
    struct stat status {};
    if (file_ >= 0 && ::fstat(file_, &status) == 0 && status.st_nlink == 0) forget_file();
    if (cut) TRY(shorten(*cut));
    exclusive.unlock();
    return {};
}

Result<> Object::shorten(std::uint64_t length) {
    if (length < length_) {
        if (::ftruncate(file_, static_cast<off_t>(length)) != 0) return fail_with_errno();
        length_ = length;
        synced_length_ = std::min(synced_length_.load(), length);
        stamp_ = wall_clock_nanoseconds();
    }
    return sync();
}

NfsResult<> Object::remove(const AuthorityRef& authority, Serial serial) {
    TRY_LET(exclusive, begin_fence(authority, serial));
    TRY(directory_.remove(id_));
    forget_file();
    exclusive.unlock();
    return {};
}

void Object::forget_file() {
    const UniqueFd closing(file_.exchange(-1));
    length_ = 0;
    synced_length_ = 0;
    stamp_ = 0;
    name_is_synced_ = false;
}

}  // namespace sluice::pnfs::store
