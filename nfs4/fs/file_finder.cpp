#include "nfs4/fs/file_finder.h"

#include <fcntl.h>

namespace sluice::nfs4::fs {
namespace {

/// Another file has the inode number, so there is no use in searching on.
constexpr auto superseded = std::errc::identifier_removed;

/// Whether a failure says only that the file is not to be had in that place.
bool is_miss(std::errc error) {
    return error == stale || error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory ||
           error == std::errc::too_many_symbolic_link_levels || error == std::errc::cross_device_link ||
           error == std::errc::permission_denied;
}

bool is_miss(const Result<UniqueFd>& result) {
    return !result && is_miss(result.error());
}

}  // namespace

FileFinder::FileFinder(NameIndex& index, std::uint64_t export_id, int root, const Status& root_status,
                       bool unique_inodes, const Clock& clock)
    : index_(index),
      export_id_(export_id),
      root_(root),
      root_inode_(root_status.inode),
      device_(root_status.device),
      unique_inodes_(unique_inodes),
      clock_(clock) {}

Result<> FileFinder::remember(std::uint64_t inode, std::uint64_t directory, std::string_view name, Blocking blocking) {
    count(inode);
    return index_.remember({export_id_, inode}, {directory, std::string(name)}, blocking);
}

Result<UniqueFd> FileFinder::open(const FileId& file) {
    return find(file).map_error([](std::errc error) { return error == superseded ? stale : error; });
}

Result<UniqueFd> FileFinder::find(const FileId& file) {
    Result<UniqueFd> found = open_if_indexed(file);
    if (!is_miss(found)) return found;
    // Behind a directory that has been closed to the daemon, the file is neither gone nor to be found.
    const std::errc if_not_found = found.error() == std::errc::permission_denied ? found.error() : stale;

    found = fail(would_block);
    if (++searchers_ <= max_searchers) {
        const std::lock_guard lock(searching_);
        found = search_tree(file);
    }
    --searchers_;
    if (is_miss(found)) return fail(if_not_found);
    return found;
}

Result<UniqueFd> FileFinder::open_if_indexed(const FileId& file) {
    TRY_LET(fd, open_indexed(file.inode));
    TRY_LET(status, status_of(fd.get()));
    TRY(check(file, fd.get(), status));
    return std::move(fd);
}

Result<> FileFinder::check(const FileId& file, int fd, const Status& status) const {
    if (status.inode != file.inode) return fail(stale);
    TRY_LET(id, FileId::of(fd, "", status));
    if (id == file) return {};
    return fail(unique_inodes_ && status.device == device_ ? superseded : stale);
}

Result<UniqueFd> FileFinder::open_indexed(std::uint64_t inode) {
    std::vector<std::string> names;
    while (inode != root_inode_) {
        std::optional<NameIndex::Place> place = index_.find({export_id_, inode});
        if (!place || names.size() == max_depth) return fail(stale);
        names.push_back(std::move(place->name));
        inode = place->directory;
    }
    UniqueFd reached;
    do {
        std::string path = ".";
        for (; !names.empty() && path.size() + 1 + NAME_MAX < PATH_MAX; names.pop_back()) path += "/" + names.back();
        TRY_LET(next, open_beneath(reached ? reached.get() : root_, path.c_str()));
        reached = std::move(next);
    } while (!names.empty());
    return reached;
}

Result<UniqueFd> FileFinder::search_tree(const FileId& file) {
    // The search before this one may have found a renamed directory above the file.
    Result<UniqueFd> found = open_if_indexed(file);
    if (!is_miss(found)) return found;
    const Instant start = clock_.now();
    if (start < census_expiry_ && !is_counted(file.inode)) return found;

    if (const auto place = index_.find({export_id_, file.inode})) {
        found = open_indexed(place->directory).and_then([&](UniqueFd old) { return search(file, old.get(), 0); });
        if (!is_miss(found)) return found;
    }

    census_expiry_ = {};
    {
        const std::lock_guard lock(census_mutex_);
        census_.assign(census_bits, false);
    }
    found = search(file, root_, max_search_depth);
    if (!is_miss(found)) return found;
    prune();
    const Instant end = clock_.now();
    census_expiry_ = end + (end - start) * census_life_factor;
    // A client may have renamed it from where the search had yet to come to where it had been.
    return open_if_indexed(file);
}

Result<UniqueFd> FileFinder::search(const FileId& file, int directory, unsigned depth) {
    TRY_LET(listing, reopen(directory, O_RDONLY | O_DIRECTORY));
    TRY_LET(here, status_of(directory));
    const auto reader = std::make_unique<DirectoryReader>(listing.get());
    for (;;) {
        TRY_LET(entry, reader->next());
        if (entry == nullptr) return fail(stale);
        count(entry->d_ino);
        const bool descend = depth > 0 && (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN);
        if (entry->d_ino != file.inode && !descend) continue;

        Result<UniqueFd> found = open_beneath(directory, entry->d_name);
        if (found) {
            // On overlayfs a directory's entry may show another inode number than the directory does.
            TRY_LET(child, status_of(found->get()));
            count(child.inode);
            if (const Result<> same = check(file, found->get(), child); !same) {
                const bool go_on = is_miss(same.error()) && descend && child.device == device_;
                found = go_on ? search(file, found->get(), depth - 1) : fail(same.error());
            }
            if (found) TRY(remember(child.inode, here.inode, entry->d_name));
        }
        if (!is_miss(found)) return found;
    }
}

void FileFinder::prune() {
    const auto unseen = [&](std::uint64_t inode) { return !is_counted(inode); };
    for (const std::uint64_t inode : index_.select(export_id_, max_pruned_at_once, unseen)) {
        // A search misses what is in a directory that it may not read, or that moved meanwhile.
        const Result<UniqueFd> fd = open_indexed(inode);
        if (is_miss(fd) && fd.error() != std::errc::permission_denied) forget(inode);
    }
}

void FileFinder::count(std::uint64_t inode) {
    const std::lock_guard lock(census_mutex_);
    if (!census_.empty()) census_[inode % census_bits] = true;
}

bool FileFinder::is_counted(std::uint64_t inode) {
    const std::lock_guard lock(census_mutex_);
    return census_[inode % census_bits];
}

}  // namespace sluice::nfs4::fs
