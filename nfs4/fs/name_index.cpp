#include "nfs4/fs/name_index.h"

#include "nfs4/fs/kernel.h"

namespace sluice::nfs4::fs {
namespace {

constexpr const char* schema =
    "CREATE TABLE places (export INTEGER, inode INTEGER, directory INTEGER NOT NULL, name BLOB NOT NULL,"
    " PRIMARY KEY (export, inode)) WITHOUT ROWID";

std::int64_t column(std::uint64_t number) {
    return static_cast<std::int64_t>(number);
}

}  // namespace

NameIndex::NameIndex(const std::string& path) : database_(path, {schema}, Database::Durability::in_cache) {}

Result<> NameIndex::remember(Key file, Place place, Blocking blocking) {
    std::unique_lock lock(mutex_);
    const bool full = unwritten_.size() >= max_unwritten;
    if (full && blocking == Blocking::forbidden) return fail(would_block);
    unwritten_.push_back({file, std::move(place)});
    lock.unlock();
    if (full) flush();
    return {};
}

void NameIndex::forget(Key file) {
    (void)remember(file, {});
}

std::optional<NameIndex::Place> NameIndex::find(Key file) {
    flush();
    std::optional<Place> place;
    (void)database_.run("SELECT directory, name FROM places WHERE export = ? AND inode = ?",
                        {column(file.export_id), column(file.inode)}, [&](const Database::Row& row) {
                            place = {static_cast<std::uint64_t>(row.number(0)), std::string(text_of(row.bytes(1)))};
                        });
    return place;
}

std::vector<std::uint64_t> NameIndex::select(std::uint64_t export_id, std::size_t count,
                                             const std::function<bool(std::uint64_t)>& wanted) {
    std::vector<std::uint64_t> inodes;
    const auto consider = [&](const Database::Row& row) {
        if (inodes.size() < count && wanted(row.number(0))) inodes.push_back(row.number(0));
    };
    (void)database_.run("SELECT inode FROM places WHERE export = ?", {column(export_id)}, consider);
    return inodes;
}

void NameIndex::flush() {
    const std::lock_guard in_order(flushing_);
    std::vector<Update> updates;
    {
        const std::lock_guard lock(mutex_);
        updates.swap(unwritten_);
    }
    if (updates.empty()) return;
    (void)database_.transaction([&]() -> Result<> {
        for (const Update& update : updates) TRY(write(update));
        return {};
    });
}

Result<> NameIndex::write(const Update& update) {
    const auto& [file, place] = update;
    if (place.name.empty()) {
        return database_.run("DELETE FROM places WHERE export = ? AND inode = ?",
                             {column(file.export_id), column(file.inode)});
    }
    return database_.run(
        "INSERT INTO places VALUES (?1, ?2, ?3, ?4)"
        " ON CONFLICT DO UPDATE SET directory = ?3, name = ?4 WHERE directory != ?3 OR name != ?4",
        {column(file.export_id), column(file.inode), column(place.directory), bytes_of(place.name)});
}

}  // namespace sluice::nfs4::fs
