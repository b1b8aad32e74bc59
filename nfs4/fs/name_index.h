#pragma once

#include <mutex>

#include "base/database.h"
#include "nfs4/fs/types.h"

namespace sluice::nfs4::fs {

/// Where each file that has a handle was last seen, for exports that cannot open files by handle. It holds only hints,
/// which are checked when used, so it writes in batches and may lose the last one. Any thread may call it.
class NameIndex {
public:
    struct Key {
        std::uint64_t export_id;
        std::uint64_t inode;
    };

    struct Place {
        std::uint64_t directory;
        std::string name;
    };

    /// Throws with the cause if the file is damaged or newer.
    explicit NameIndex(const std::string& path);
    ~NameIndex() { flush(); }

    /// Fails only if too much is waiting to be written and the thread may not block.
    Result<> remember(Key file, Place place, Blocking blocking = Blocking::allowed);
    void forget(Key file);
    [[nodiscard]] std::optional<Place> find(Key file);
    /// Up to `count` of the export's inode numbers that `wanted` picks. It must not call the index.
    [[nodiscard]] std::vector<std::uint64_t> select(std::uint64_t export_id, std::size_t count,
                                                    const std::function<bool(std::uint64_t)>& wanted);
    void flush();

private:
    static constexpr std::size_t max_unwritten = 1024;

    /// An empty name forgets the file.
    struct Update {
        Key file;
        Place place;
    };

    Result<> write(const Update& update);

    Database database_;
    std::mutex flushing_;
    std::mutex mutex_;
    std::vector<Update> unwritten_;
};

}  // namespace sluice::nfs4::fs
