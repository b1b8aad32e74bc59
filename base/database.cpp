#include "base/database.h"

#include <sqlite3.h>
#include <sys/stat.h>

#include <map>
#include <mutex>
#include <stdexcept>

#include "base/log.h"

namespace sluice {

struct Database::Handle {
    using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

    std::string path;
    std::recursive_mutex mutex;
    std::unique_ptr<sqlite3, decltype(&sqlite3_close)> connection{nullptr, sqlite3_close};
    std::map<const char*, Statement> prepared;

    [[noreturn]] void refuse(std::string_view cause) const {
        throw std::runtime_error(fmt::format("{}: {}; the file is unchanged", path, cause));
    }

    /// The first value that `sql` gives. For start-up, so it throws.
    std::string must_run(const std::string& sql) const {
        std::string first;
        const auto keep = [](void* target, int /*columns*/, char** values, char** /*names*/) {
            auto& text = *static_cast<std::string*>(target);
            if (text.empty() && values[0] != nullptr) text = values[0];
            return 0;
        };
        const int code = sqlite3_exec(connection.get(), sql.c_str(), keep, &first, nullptr);
        if (code == SQLITE_BUSY) refuse("another daemon is using it");
        if (code != SQLITE_OK) refuse(sqlite3_errmsg(connection.get()));
        return first;
    }

    [[nodiscard]] Result<> failure() const {
        log::error("{}: {}", path, sqlite3_errmsg(connection.get()));
        return fail(sqlite3_errcode(connection.get()) == SQLITE_FULL ? std::errc::no_space_on_device
                                                                     : std::errc::io_error);
    }
};

std::int64_t Database::Row::number(int column) const {
    return sqlite3_column_int64(static_cast<sqlite3_stmt*>(statement_), column);
}

Bytes Database::Row::bytes(int column) const {
    auto* statement = static_cast<sqlite3_stmt*>(statement_);
    const auto* data = static_cast<const std::byte*>(sqlite3_column_blob(statement, column));
    return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement, column))};
}

Database::Database(const std::string& path, std::initializer_list<const char*> migrations, Durability durability)
    : handle_(std::make_unique<Handle>()) {
    handle_->path = path;
    // Some hold keys, so each is private from its first moment. SQLite reports whatever goes wrong here.
    ::mknod(path.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
    sqlite3* connection = nullptr;
    const int opened = sqlite3_open(path.c_str(), &connection);
    handle_->connection.reset(connection);
    if (opened != SQLITE_OK) handle_->refuse(sqlite3_errmsg(connection));

    // Until the file has passed its checks, closing it must not fold the journal into it.
    sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    handle_->must_run("PRAGMA locking_mode = EXCLUSIVE");
    std::size_t format = std::stoul(handle_->must_run("PRAGMA user_version"));
    if (format > migrations.size()) {
        handle_->refuse(fmt::format("it has format {}, and this release reads up to {}", format, migrations.size()));
    }
    if (const std::string verdict = handle_->must_run("PRAGMA quick_check(1)"); verdict != "ok") {
        handle_->refuse(fmt::format("it is damaged ({})", verdict));
    }
    sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);

    handle_->must_run(fmt::format("PRAGMA journal_mode = WAL; PRAGMA synchronous = {}; BEGIN EXCLUSIVE",
                                  durability == Durability::on_disk ? "FULL" : "NORMAL"));
    for (; format < migrations.size(); ++format) {
        handle_->must_run(fmt::format("{}; PRAGMA user_version = {}", migrations.begin()[format], format + 1));
    }
    handle_->must_run("COMMIT");
}

Database::~Database() = default;

Result<> Database::run(const char* sql, std::initializer_list<Value> parameters,
                       const std::function<void(const Row&)>& visit) {
    const std::lock_guard lock(handle_->mutex);
    auto found = handle_->prepared.find(sql);
    if (found == handle_->prepared.end()) {
        sqlite3_stmt* fresh = nullptr;
        if (sqlite3_prepare_v2(handle_->connection.get(), sql, -1, &fresh, nullptr) != SQLITE_OK)
            return handle_->failure();
        found = handle_->prepared.try_emplace(sql, fresh, sqlite3_finalize).first;
    }
    sqlite3_stmt* statement = found->second.get();
    for (int index = 1; const Value& value : parameters) {
        if (const auto* bytes = std::get_if<Bytes>(&value)) {
            // A null pointer would bind NULL, not an empty blob.
            sqlite3_bind_blob64(statement, index++, bytes->empty() ? "" : text_of(*bytes).data(), bytes->size(),
                                SQLITE_STATIC);
        } else {
            sqlite3_bind_int64(statement, index++, std::get<std::int64_t>(value));
        }
    }
    int code = sqlite3_step(statement);
    for (; code == SQLITE_ROW; code = sqlite3_step(statement)) {
        if (visit) visit(Row(statement));
    }
    const Result<> result = code == SQLITE_DONE ? Result<>() : handle_->failure();
    sqlite3_reset(statement);
    return result;
}

Result<> Database::transaction(const std::function<Result<>()>& body) {
    const std::lock_guard lock(handle_->mutex);
    TRY(run("BEGIN"));
    const Result<> result = body().and_then([this] { return run("COMMIT"); });
    if (sqlite3_get_autocommit(handle_->connection.get()) == 0) TRY(run("ROLLBACK"));
    return result;
}

}  // namespace sluice
