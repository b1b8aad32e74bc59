#pragma once

#include "base/clock.h"
#include "nfs4/fs/handle.h"
#include "nfs4/fs/name_index.h"

namespace sluice::nfs4::fs {

/// Opens one export's files by identity without open_by_handle_at: where the index last saw them, or else, after a
/// local rename, by searching the tree. Any thread that may block may call it.
class FileFinder {
public:
    /// Without `unique_inodes`, two files may have one number, as the layers of an overlay do.
    FileFinder(NameIndex& index, std::uint64_t export_id, int root, const Status& root_status, bool unique_inodes,
               const Clock& clock);

    Result<> remember(std::uint64_t inode, std::uint64_t directory, std::string_view name,
                      Blocking blocking = Blocking::allowed);
    void forget(std::uint64_t inode) { index_.forget({export_id_, inode}); }

    /// An O_PATH descriptor. Fails with would_block if too many others wait for their turn to search.
    Result<UniqueFd> open(const FileId& file);

private:
    static constexpr unsigned max_depth = 2048;
    static constexpr unsigned max_search_depth = 256;
    static constexpr unsigned max_searchers = 4;
    static constexpr std::size_t max_pruned_at_once = 4096;
    static constexpr std::size_t census_bits = std::size_t{1} << 24U;
    /// A census is believed for this many times as long as it took, which bounds the share of time spent on them.
    static constexpr int census_life_factor = 10;

    Result<UniqueFd> find(const FileId& file);
    Result<UniqueFd> open_indexed(std::uint64_t inode);
    Result<UniqueFd> open_if_indexed(const FileId& file);
    [[nodiscard]] Result<> check(const FileId& file, int fd, const Status& status) const;
    Result<UniqueFd> search_tree(const FileId& file);
    /// Looks `depth` levels below the directory, and indexes the way to the file.
    Result<UniqueFd> search(const FileId& file, int directory, unsigned depth);

    /// Forgets files that local processes have deleted, after a search of the whole tree.
    void prune();
    void count(std::uint64_t inode);
    [[nodiscard]] bool is_counted(std::uint64_t inode);

    NameIndex& index_;
    const std::uint64_t export_id_;
    const int root_;
    const std::uint64_t root_inode_;
    const std::uint64_t device_;
    const bool unique_inodes_;
    const Clock& clock_;

    std::atomic<unsigned> searchers_{0};
    std::mutex searching_;
    Instant census_expiry_;
    /// A search that finds nothing has seen every inode number, and so answers for other deleted files too.
    std::mutex census_mutex_;
    std::vector<bool> census_;
};

}  // namespace sluice::nfs4::fs
