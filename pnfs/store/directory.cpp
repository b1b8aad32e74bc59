#include "pnfs/store/directory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/log.h"
#include "nfs4/fs/group_commit.h"

namespace sluice::pnfs::store {
namespace {

namespace stdfs = std::filesystem;

constexpr unsigned store_format = 1;
constexpr const char* label_name = "sluice-store";
constexpr std::streamsize max_label_bytes = 256;
constexpr unsigned folder_count = 256;

std::string folder_path(std::byte first_byte) {
    return fmt::format("objects/{:02x}", first_byte);
}

void must(bool succeeded, const stdfs::path& path) {
    if (!succeeded) throw std::system_error(errno, std::generic_category(), path);
}

void must_sync(const stdfs::path& path) {
    const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    must(file && ::fsync(file.get()) == 0, path);
}

std::string label_of(StoreId store) {
    return fmt::format("format {}\nidentity {}\n", store_format, to_hex(store));
}

std::optional<StoreId> read_label(const stdfs::path& folder) {
    const stdfs::path path = folder / label_name;
    if (!stdfs::exists(path)) return std::nullopt;
    std::ifstream file(path);
    must(file.is_open(), path);
    std::string text(max_label_bytes, '\0');
    text.resize(file.read(text.data(), max_label_bytes).gcount());
    std::string word;
    unsigned format = 0;
    std::uint64_t identity = 0;
    std::istringstream(text) >> word >> format >> word >> std::hex >> identity;
    if (format > store_format) {
        throw std::runtime_error(
            fmt::format("{}: it has format {}, and this release reads up to {}; the file is unchanged", path.string(),
                        format, store_format));
    }
    if (identity == 0 || text != label_of(StoreId{identity})) {
        throw std::runtime_error(fmt::format("{}: it is damaged; the file is unchanged", path.string()));
    }
    return StoreId{identity};
}

void write_label(const stdfs::path& folder, StoreId store) {
    const stdfs::path draft = folder / fmt::format("{}.new", label_name);
    must(!(std::ofstream(draft) << label_of(store) << std::flush).fail(), draft);
    must_sync(draft);
    stdfs::rename(draft, folder / label_name);
    must_sync(folder);
}

/// Tells file systems apart across hosts, for as long as they stay up.
std::uint64_t identify_volume(int directory) {
    struct stat status {};
    ::fstat(directory, &status);
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    return boot.empty() ? random_number() : std::hash<std::string>()(fmt::format("{} {}", boot, status.st_dev));
}

}  // namespace

Directory::Directory(const std::string& path, const std::string& state_dir)
    : path_(path), root_(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    must(static_cast<bool>(root_), "store.path " + path);
    const auto refusal = [&](std::string_view cause) {
        return std::runtime_error(fmt::format("store.path {}: {}", path, cause));
    };
    if (::flock(root_.get(), LOCK_EX | LOCK_NB) != 0) throw refusal("another daemon is using it");

    const auto found = read_label(path);
    const auto remembered = read_label(state_dir);
    if (remembered && found != remembered) {
        throw refusal(fmt::format(
            "this server's store has the identity {}, but the directory {}. Mount the right disk there, or, if that "
            "store is gone for good, remove {}/{}",
            to_hex(*remembered), found ? "holds store " + to_hex(*found) : "holds no store", state_dir, label_name));
    }
    if (!found && count().value_or(0) > 0) throw refusal(fmt::format("it holds objects but no {} file", label_name));
    id_ = found.value_or(StoreId{random_number()});
    if (!found) format();
    if (!remembered) write_label(state_dir, id_);
    volume_ = identify_volume(root_.get());
    struct statfs volume {};
    syncs_name_with_new_file_ =
        ::fstatfs(root_.get(), &volume) == 0 && (volume.f_type == EXT4_SUPER_MAGIC || volume.f_type == XFS_SUPER_MAGIC);
}

void Directory::format() {
    // Objects are raw file data, so no local user may look in.
    const auto make = [&](const std::string& folder) {
        must(::mkdirat(root_.get(), folder.c_str(), 0700) == 0 || errno == EEXIST, path_ + "/" + folder);
    };
    make("objects");
    for (unsigned index = 0; index < folder_count; ++index) make(folder_path(static_cast<std::byte>(index)));
    must_sync(path_ + "/objects");
    write_label(path_, id_);
    log::info("created store {} in {}", to_hex(id_), path_);
}

Result<control::Space> Directory::space() const {
    struct statvfs volume {};
    TRY_LET(label, open_at(label_name, O_PATH));
    if (::fstatvfs(label.get(), &volume) != 0) return fail_with_errno();
    return control::Space{volume_, volume.f_blocks * volume.f_frsize, volume.f_bfree * volume.f_frsize,
                          volume.f_favail == 0 && volume.f_files != 0 ? 0 : volume.f_bavail * volume.f_frsize};
}

Result<std::uint64_t> Directory::count() const {
    std::error_code error;
    std::uint64_t objects = 0;
    for (stdfs::recursive_directory_iterator entry(path_ + "/objects", error); !error && entry != end(entry);
         entry.increment(error)) {
        if (entry.depth() > 0) ++objects;
    }
    if (error) return fail(static_cast<std::errc>(error.value()));
    return objects;
}

Result<UniqueFd> Directory::open(const ObjectId& object) const {
    auto file = open_at(object_path(object), O_RDWR);
    if (file || file.error() != std::errc::no_such_file_or_directory) return file;
    if (::faccessat(root_.get(), folder_path(object.front()).c_str(), F_OK, 0) != 0) return fail(std::errc::io_error);
    return UniqueFd();
}

Result<UniqueFd> Directory::create(const ObjectId& object) const {
    return open_at(object_path(object), O_RDWR | O_CREAT);
}

Result<> Directory::remove(const ObjectId& object) const {
    if (::unlinkat(root_.get(), object_path(object).c_str(), 0) != 0 && errno != ENOENT) return fail_with_errno();
    return {};
}

Result<> Directory::sync_name(const ObjectId& object) const {
    TRY_LET(folder, open_at(folder_path(object.front()), O_RDONLY | O_DIRECTORY));
    if (::fsync(folder.get()) != 0) return fail(nfs4::fs::as_sync_failure(static_cast<std::errc>(errno)));
    return {};
}

Result<UniqueFd> Directory::open_at(const std::string& path, int flags) const {
    UniqueFd file(::openat(root_.get(), path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (!file) return fail_with_errno();
    return file;
}

}  // namespace sluice::pnfs::store
