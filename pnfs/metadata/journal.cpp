#include "pnfs/metadata/journal.h"

#include <stdexcept>

#include "base/mac.h"
#include "transport/xdr/decoder.h"
#include "transport/xdr/encoder.h"

namespace sluice::pnfs::metadata {
namespace {

constexpr const char* format_1 = R"(
    CREATE TABLE identity (sender INTEGER NOT NULL, secret BLOB NOT NULL, incarnation INTEGER NOT NULL);
    CREATE TABLE stores (store INTEGER PRIMARY KEY, name BLOB NOT NULL, drain INTEGER NOT NULL);
    CREATE TABLE files (object BLOB PRIMARY KEY, export INTEGER NOT NULL, handle BLOB NOT NULL,
                        writing INTEGER NOT NULL, doomed BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE behind (store INTEGER, object BLOB, PRIMARY KEY (store, object)) WITHOUT ROWID;
    CREATE INDEX behind_by_object ON behind (object);
    CREATE TABLE garbage (store INTEGER, object BLOB, PRIMARY KEY (store, object)) WITHOUT ROWID)";

constexpr std::int64_t page_rows = 256;

std::int64_t cell(auto value) {
    return static_cast<std::int64_t>(value);
}

template <class Array>
Array array_of(Bytes bytes) {
    Array array{};
    std::copy_n(bytes.begin(), std::min(bytes.size(), array.size()), array.begin());
    return array;
}

/// For rows that start with object, export and handle.
auto collect_into(std::vector<Journal::Subject>& files) {
    return [&files](const Database::Row& row) {
        files.push_back({array_of<ObjectId>(row.bytes(0)), static_cast<std::uint64_t>(row.number(1)),
                         std::string(text_of(row.bytes(2)))});
    };
}

void must(const Result<>& result) {
    if (!result) throw std::system_error(std::make_error_code(result.error()), "the pNFS journal");
}

}  // namespace

bool Journal::Entry::covers(const Entry& other) const {
    return (writing || !other.writing) && std::ranges::includes(doomed, other.doomed) &&
           std::ranges::includes(behind, other.behind);
}

void Journal::Entry::add(const Entry& other) {
    writing = writing || other.writing;
    doomed.insert(other.doomed.begin(), other.doomed.end());
    behind.insert(other.behind.begin(), other.behind.end());
}

Journal::Journal(const std::string& state_dir) : database_(state_dir + "/pnfs.db", {format_1}) {
    must(database_.transaction([this] { return begin_incarnation(); }));
    must(load_inherited());
}

Result<> Journal::begin_incarnation() {
    sender_ = random_number();
    fill_random(secret_);
    // The time keeps incarnations rising when an older copy of this file is restored.
    std::int64_t incarnation = wall_clock_nanoseconds();
    TRY(database_.run("SELECT sender, secret, incarnation FROM identity", {}, [&](const Database::Row& row) {
        sender_ = row.number(0);
        secret_ = array_of<decltype(secret_)>(row.bytes(1));
        incarnation = std::max(incarnation, row.number(2) + 1);
    }));
    incarnation_ = static_cast<Incarnation>(incarnation);
    TRY(database_.run("DELETE FROM identity"));
    return database_.run("INSERT INTO identity VALUES (?, ?, ?)", {cell(sender_), Bytes(secret_), incarnation});
}

Result<> Journal::load_inherited() {
    return database_.run(
        "SELECT object, writing, doomed FROM files WHERE writing OR length(doomed) > 4", {},
        [this](const Database::Row& row) {
            const auto doomed = xdr::Decoder(row.bytes(2)).read<std::vector<StoreId>>();
            inherited_[array_of<ObjectId>(row.bytes(0))] = {row.number(1) != 0, {doomed.begin(), doomed.end()}};
        });
}

std::optional<Journal::Entry> Journal::inherited(const ObjectId& object) const {
    const std::lock_guard lock(mutex_);
    const auto found = inherited_.find(object);
    return found == inherited_.end() ? std::nullopt : std::optional(found->second);
}

void Journal::bequeath(const ObjectId& object, const Entry& entry) {
    const std::lock_guard lock(mutex_);
    inherited_[object] = entry;
}

void Journal::put_later(const Subject& file, const Entry& entry) {
    queue({file, entry, {}});
}

void Journal::bury_later(const Subject& file, std::set<StoreId> stores) {
    queue({file, {}, std::move(stores)});
}

bool Journal::has_room_in_queue() const {
    const std::lock_guard lock(mutex_);
    return queued_.size() < max_queued;
}

void Journal::queue(Change change) {
    const ObjectId object = change.file.object;
    const std::lock_guard lock(mutex_);
    inherited_.erase(object);
    Change& queued = queued_[object];
    change.garbage.merge(queued.garbage);
    queued = std::move(change);
}

Result<> Journal::put(const Subject& file, const Entry& entry) {
    std::optional<Entry> earlier;
    {
        const std::lock_guard lock(mutex_);
        if (const auto found = queued_.find(file.object); found != queued_.end()) earlier = found->second.entry;
    }
    put_later(file, entry);
    return flush().or_else([&](std::errc) {
        const std::scoped_lock lock(writing_, mutex_);
        const auto own = queued_.find(file.object);
        if (own == queued_.end()) return;
        earlier ? void(own->second.entry = *earlier) : void(queued_.erase(own));
    });
}

// Threads that wait here share one commit: the first takes what all of them have queued.
Result<> Journal::flush() {
    const std::lock_guard turn(writing_);
    std::map<ObjectId, Change> batch;
    {
        const std::lock_guard lock(mutex_);
        batch.swap(queued_);
    }
    if (batch.empty()) return {};
    const Result<> result = database_.transaction([&]() -> Result<> {
        for (const auto& [object, change] : batch) TRY(write(change));
        return {};
    });
    const std::lock_guard lock(mutex_);
    if (result) return result;
    queued_.merge(batch);
    // What is left has been replaced meanwhile, all but its garbage.
    for (auto& [object, change] : batch) queued_.at(object).garbage.merge(change.garbage);
    return result;
}

Result<> Journal::write(const Change& change) {
    const auto& [file, entry, garbage] = change;
    const Bytes object = file.object;
    for (const StoreId store : garbage) TRY(add_garbage(store, file.object));
    TRY(database_.run("DELETE FROM behind WHERE object = ?", {object}));
    if (entry == Entry{}) return database_.run("DELETE FROM files WHERE object = ?", {object});

    for (const StoreId store : entry.behind)
        TRY(database_.run("INSERT INTO behind VALUES (?, ?)", {cell(store), object}));
    const auto doomed = xdr::encode(std::vector(entry.doomed.begin(), entry.doomed.end()));
    return database_.run("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)",
                         {object, cell(file.export_id), bytes_of(file.handle), cell(entry.writing), Bytes(doomed)});
}

Result<std::vector<Journal::Subject>> Journal::files_left_busy() {
    std::vector<Subject> files;
    TRY(database_.run("SELECT object, export, handle FROM files WHERE writing OR length(doomed) > 4", {},
                      collect_into(files)));
    return files;
}

Result<std::vector<Journal::Subject>> Journal::files_behind(StoreId store, const std::optional<ObjectId>& after) {
    std::vector<Subject> files;
    TRY(database_.run(
        "SELECT object, export, handle FROM behind JOIN files USING (object) WHERE store = ? AND object > ? "
        "ORDER BY object LIMIT ?",
        {cell(store), after ? Bytes(*after) : Bytes(), page_rows}, collect_into(files)));
    return files;
}

Result<> Journal::add_garbage(StoreId store, const ObjectId& object) {
    return database_.run("INSERT OR IGNORE INTO garbage VALUES (?, ?)", {cell(store), Bytes(object)});
}

Result<std::vector<ObjectId>> Journal::garbage(StoreId store, std::size_t most) {
    std::vector<ObjectId> objects;
    TRY(database_.run("SELECT object FROM garbage WHERE store = ? LIMIT ?", {cell(store), cell(most)},
                      [&](const Database::Row& row) { objects.push_back(array_of<ObjectId>(row.bytes(0))); }));
    return objects;
}

Result<> Journal::drop_garbage(StoreId store, const std::vector<ObjectId>& objects) {
    return database_.transaction([&]() -> Result<> {
        for (const ObjectId& object : objects) {
            TRY(database_.run("DELETE FROM garbage WHERE store = ? AND object = ?", {cell(store), Bytes(object)}));
        }
        return {};
    });
}

bool Journal::may_be_garbage(StoreId store, const ObjectId& object) {
    bool listed = false;
    const auto result =
        database_.run("SELECT 1 FROM garbage WHERE store = ? AND object = ?", {cell(store), Bytes(object)},
                      [&](const Database::Row& /*row*/) { listed = true; });
    return listed || !result;
}

std::set<StoreId> Journal::stores_with_garbage() {
    std::set<StoreId> stores;
    std::ignore = database_.run(
        "SELECT store FROM stores WHERE EXISTS (SELECT 1 FROM garbage WHERE garbage.store = stores.store)", {},
        [&](const Database::Row& row) { stores.insert(static_cast<StoreId>(row.number(0))); });
    return stores;
}

std::uint64_t Journal::garbage_count(StoreId store) {
    return count("SELECT count(*) FROM garbage WHERE store = ?", store);
}

std::uint64_t Journal::behind_count(StoreId store) {
    return count("SELECT count(*) FROM behind WHERE store = ?", store);
}

std::uint64_t Journal::count(const char* sql, StoreId store) {
    std::uint64_t rows = 0;
    std::ignore = database_.run(sql, {cell(store)}, [&](const Database::Row& row) { rows = row.number(0); });
    return rows;
}

std::vector<Journal::KnownStore> Journal::known_stores() {
    std::vector<KnownStore> stores;
    must(database_.run("SELECT store, name, drain FROM stores", {}, [&](const Database::Row& row) {
        stores.push_back({static_cast<StoreId>(row.number(0)), std::string(text_of(row.bytes(1))),
                          static_cast<Drain>(row.number(2))});
    }));
    return stores;
}

Result<> Journal::remember(const KnownStore& store) {
    return database_.transaction([&]() -> Result<> {
        TRY(database_.run("UPDATE stores SET name = x'' WHERE name = ?", {bytes_of(store.name)}));
        return database_.run("INSERT OR REPLACE INTO stores VALUES (?, ?, ?)",
                             {cell(store.store), bytes_of(store.name), cell(store.drain)});
    });
}

}  // namespace sluice::pnfs::metadata
