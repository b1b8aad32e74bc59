#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <variant>

#include "base/bytes.h"
#include "base/result.h"

namespace sluice {

/// One SQLite file with a versioned schema. Any thread that may block may use it; calls take turns.
class Database {
public:
    using Value = std::variant<std::int64_t, Bytes>;

    class Row {
    public:
        explicit Row(void* statement) : statement_(statement) {}
        [[nodiscard]] std::int64_t number(int column) const;
        /// Lasts until the next row.
        [[nodiscard]] Bytes bytes(int column) const;

    private:
        void* statement_;
    };

    /// Whether a change is on the disk when its call returns, or only safe from the end of the process.
    enum class Durability { on_disk, in_cache };

    /// Opens or creates the file. `migrations[n]` is the SQL that takes format n to n + 1. Throws with the cause, and
    /// leaves the file as it is, if it is damaged, newer or in use.
    Database(const std::string& path, std::initializer_list<const char*> migrations,
             Durability durability = Durability::on_disk);
    ~Database();

    /// Runs one statement, whose text must be a literal, and visits its rows. Failures are logged.
    [[nodiscard]] Result<> run(const char* sql, std::initializer_list<Value> parameters = {},
                               const std::function<void(const Row&)>& visit = {});
    /// Makes the statements that `body` runs take effect together, or not at all if it fails.
    [[nodiscard]] Result<> transaction(const std::function<Result<>()>& body);

private:
    struct Handle;
    std::unique_ptr<Handle> handle_;
};

}  // namespace sluice
