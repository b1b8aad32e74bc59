#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "base/database.h"
#include "pnfs/control/identifiers.h"

namespace sluice::pnfs::metadata {

/// What a metadata server must remember besides the placements: which stores it knows, which files need work, and
/// which objects are still to be removed. Any thread may call it. Calls block unless they say otherwise, and changes
/// are on the disk when they return.
class Journal {
public:
    /// Why a file needs attention after a restart.
    struct Entry {
        /// Stores may have taken writes that its placement does not show.
        bool writing = false;
        /// Its last name is being removed: if it is gone, so must be its objects on these stores.
        std::set<StoreId> doomed;
        /// It needs mending once one of these stores is up. StoreId::none always is.
        std::set<StoreId> behind;

        [[nodiscard]] bool covers(const Entry& other) const;
        void add(const Entry& other);
        friend bool operator==(const Entry&, const Entry&) = default;
    };

    struct Subject {
        ObjectId object{};
        std::uint64_t export_id = 0;
        std::string handle;
    };

    enum class Drain : std::int64_t { no, draining, drained };

    struct KnownStore {
        StoreId store{};
        std::string name;
        Drain drain = Drain::no;
    };

    /// Changes pile up only while the state directory is full, and each flush tries them all again.
    static constexpr std::size_t max_queued = 256;

    /// Starts a new incarnation. Throws with the cause.
    explicit Journal(const std::string& state_dir);

    // These never block.
    [[nodiscard]] std::uint64_t sender() const { return sender_; }
    [[nodiscard]] Bytes secret() const { return secret_; }
    [[nodiscard]] Incarnation incarnation() const { return incarnation_; }
    /// The entry that an earlier incarnation left for a file that was being written or removed, until it is replaced.
    [[nodiscard]] std::optional<Entry> inherited(const ObjectId& object) const;
    /// Makes an entry inherited again, for a file that this incarnation can no longer reach.
    void bequeath(const ObjectId& object, const Entry& entry);
    /// Like put(), at the next flush(). For changes that it is safe to lose.
    void put_later(const Subject& file, const Entry& entry);
    /// At the next flush(), replaces a file's entry by the removal of its objects.
    void bury_later(const Subject& file, std::set<StoreId> stores);
    [[nodiscard]] bool has_room_in_queue() const;

    /// If it fails, the queue is as it was.
    Result<> put(const Subject& file, const Entry& entry);
    Result<> flush();
    Result<std::vector<Subject>> files_left_busy();
    /// A page of the files that are behind on `store`, in the order of their objects.
    Result<std::vector<Subject>> files_behind(StoreId store, const std::optional<ObjectId>& after);

    Result<> add_garbage(StoreId store, const ObjectId& object);
    Result<std::vector<ObjectId>> garbage(StoreId store, std::size_t most);
    Result<> drop_garbage(StoreId store, const std::vector<ObjectId>& objects);
    [[nodiscard]] bool may_be_garbage(StoreId store, const ObjectId& object);
    [[nodiscard]] std::set<StoreId> stores_with_garbage();
    [[nodiscard]] std::uint64_t garbage_count(StoreId store);
    [[nodiscard]] std::uint64_t behind_count(StoreId store);

    /// Throws with the cause.
    [[nodiscard]] std::vector<KnownStore> known_stores();
    Result<> remember(const KnownStore& store);

private:
    struct Change {
        Subject file;
        Entry entry;
        std::set<StoreId> garbage;
    };

    Result<> begin_incarnation();
    Result<> load_inherited();
    Result<> write(const Change& change);
    void queue(Change change);
    std::uint64_t count(const char* sql, StoreId store);

    Database database_;
    std::uint64_t sender_ = 0;
    std::array<std::byte, 32> secret_{};
    Incarnation incarnation_{};

    /// Keeps a queued change from overwriting a later one.
    std::mutex writing_;
    mutable std::mutex mutex_;
    std::map<ObjectId, Entry> inherited_;
    std::map<ObjectId, Change> queued_;
};

}  // namespace sluice::pnfs::metadata
