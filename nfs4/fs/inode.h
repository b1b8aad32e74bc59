#pragma once

#include "nfs4/fs/change_counter.h"
#include "nfs4/fs/durability.h"
#include "nfs4/fs/guest_owners.h"

namespace sluice::nfs4::fs {

struct Services;
class SharedFile;

/// What this server knows of a file, through whichever export it was reached. Any thread may call it.
class Inode : public std::enable_shared_from_this<Inode> {
public:
    using Record = std::shared_ptr<const std::vector<std::byte>>;

    /// Spans a change of name or attributes by this server: moves the change attribute, and spares the lease. Blocks.
    class Edit {
    public:
        explicit Edit(Inode& inode);
        Edit(const Edit&) = delete;
        Edit& operator=(const Edit&) = delete;
        ~Edit();
        void changed_nothing() { changed_ = false; }

    private:
        Inode& inode_;
        SharedFile* muted_;
        bool changed_ = true;
    };

    Inode(Services& services, FileSystem& file_system, const FileKey& key, mode_t type);
    ~Inode();

    [[nodiscard]] Services& services() const { return services_; }
    [[nodiscard]] FileSystem& file_system() const { return file_system_; }
    [[nodiscard]] const FileKey& key() const { return key_; }
    [[nodiscard]] mode_t type() const { return type_; }
    [[nodiscard]] ChangeCounter& changes() { return changes_; }
    [[nodiscard]] Durability& durability() { return durability_; }

    /// Null until the file has been opened.
    [[nodiscard]] SharedFile* shared_file() const { return shared_file_; }
    [[nodiscard]] SharedFile& make_shared_file();
    /// It has no name, and no open either.
    [[nodiscard]] bool is_gone() const;

    /// Runs `edit`, which changes nothing if it fails, between two readings of the change attribute.
    Result<Change> measure(int fd, const std::function<Result<>()>& edit);

    [[nodiscard]] std::optional<Owner> guest() const;
    void set_guest(std::optional<Owner> owner);
    /// Gives a guest's file the owner that clients see.
    void show_guest(Stat& stat) const;

    /// Null until it has been read.
    [[nodiscard]] Record record();
    /// Returns the record that stands afterwards.
    Record set_record(Bytes record, bool replace);

    /// Held over each change of entries or attributes, and never over a sync. Readers do not take it.
    std::recursive_mutex editing;
    /// An entry of this directory exists but is not ready. It will be once `editing` is free.
    std::atomic<bool> creating{false};
    std::atomic<bool> unlinked{false};
    /// A settled ctime at which the file had no ACL.
    std::atomic<std::uint64_t> without_acl_at{0};

private:
    Services& services_;
    FileSystem& file_system_;
    const FileKey key_;
    const mode_t type_;
    ChangeCounter changes_;
    Durability durability_;
    std::atomic<SharedFile*> shared_file_{nullptr};
    std::atomic<Owner> guest_;

    std::mutex mutex_;
    std::unique_ptr<SharedFile> shared_file_owner_;
    Record record_;
};

}  // namespace sluice::nfs4::fs
