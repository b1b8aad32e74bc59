#pragma once

#include <fcntl.h>
#include <sys/syscall.h>

#include <fstream>
#include <map>
#include <thread>

#include "base/unique_fd.h"
#include "nfs4/fs/export_table.h"
#include "tests/support/catch.h"
#include "tests/support/temp_dir.h"

/// Cases work in $TMPDIR. Those tagged [.] need root or a certain file system; tests/lab/file_systems_test.sh runs them
/// in the guest.
namespace sluice::test {

using namespace nfs4::fs;
namespace host = std::filesystem;

constexpr auto stale = static_cast<std::errc>(ESTALE);
constexpr auto would_block = std::errc::operation_would_block;
constexpr auto denied = std::errc::permission_denied;
constexpr auto not_permitted = std::errc::operation_not_permitted;
constexpr auto missing = std::errc::no_such_file_or_directory;
constexpr auto allowed = Blocking::allowed;
constexpr auto forbidden = Blocking::forbidden;

template <class T>
T must(Result<T> result, int line = __builtin_LINE(), const char* file = __builtin_FILE()) {
    if (!result) FAIL(file << ":" << line << ": " << std::make_error_code(result.error()).message());
    if constexpr (!std::is_void_v<T>) return std::move(*result);
}

template <class T>
std::errc error_of(const Result<T>& result) {
    return result ? std::errc{} : result.error();
}

/// For what another thread is about to do.
template <class Condition>
bool eventually(Condition condition) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    while (!condition()) {
        if (std::chrono::steady_clock::now() > deadline) return false;
        std::this_thread::yield();
    }
    return true;
}

inline Caller user(uid_t uid, std::initializer_list<gid_t> groups = {}) {
    return {{uid, uid, groups}};
}

inline Caller on_reactor(const Caller& caller) {
    return {caller.credentials, forbidden};
}

inline std::vector<std::byte> handle_of(const NodeRef& node) {
    return {node->handle().begin(), node->handle().end()};
}

inline std::string read_all(OpenFile& file) {
    std::string text(64 * kibibyte, '\0');
    text.resize(must(file.read(0, std::as_writable_bytes(std::span(text)), allowed)).count);
    return text;
}

enum class Mode { privileged, unprivileged };

/// Both where the tests run as root.
inline Catch::Generators::GeneratorWrapper<Mode> modes() {
    using Catch::Generators::values;
    return ::geteuid() == 0 ? values({Mode::privileged, Mode::unprivileged}) : values({Mode::unprivileged});
}

/// Makes a thread of root's an ordinary user's for a while.
class Unprivileged {
public:
    static constexpr uid_t id = 1500;

    Unprivileged() {
        REQUIRE(::syscall(SYS_setresgid, -1, id, -1) == 0);
        REQUIRE(::syscall(SYS_setresuid, -1, id, -1) == 0);
    }
    Unprivileged(const Unprivileged&) = delete;
    Unprivileged& operator=(const Unprivileged&) = delete;
    ~Unprivileged() {
        ::syscall(SYS_setresuid, -1, 0, -1);
        ::syscall(SYS_setresgid, -1, 0, -1);
    }
};

/// A folder with mode 1777, exported as "data".
class Served {
public:
    explicit Served(Mode mode) {
        REQUIRE((mode == Mode::unprivileged || ::geteuid() == 0));
        ::chmod(folder_.path().c_str(), ACCESSPERMS);
        if (mode == Mode::unprivileged && ::geteuid() == 0) unprivileged_.emplace();
        owner = {{::geteuid(), ::getegid()}};
        host::create_directory(outside("state"));
        host::create_directory(path());
        ::chmod(path().c_str(), S_ISVTX | ACCESSPERMS);
        exports.push_back({.name = "data", .path = path()});
        restart();
    }

    void restart() {
        table.reset();
        table.emplace(exports, outside("state"), bytes_of(secret), clock);
    }

    /// Lets every descriptor go idle.
    void idle() {
        for (int second = 0; second < 4; ++second) {
            clock.advance(std::chrono::seconds(1));
            table->sweep();
        }
    }

    [[nodiscard]] std::string outside(const std::string& name) const { return folder_.path() + "/" + name; }
    [[nodiscard]] std::string path(const std::string& name = "") const { return outside("data/" + name); }
    [[nodiscard]] NodeRef root(std::size_t index = 0) const { return table->exports()[index]->root(); }

    /// As a local process.
    void put(const std::string& name, const std::string& text = "", mode_t mode = 0644) const {
        host::create_directories(host::path(path(name)).parent_path());
        std::ofstream(path(name)) << text;
        ::chmod(path(name).c_str(), mode);
    }

    [[nodiscard]] NodeRef find(const std::string& name, std::size_t index = 0) const {
        NodeRef node = root(index);
        for (const host::path& component : host::path(name)) node = must(node->lookup(owner, component.native()));
        return node;
    }

    Node::Created create(const Caller& caller, const std::string& name, mode_t mode = S_IFREG | 0644) const {
        const NodeRef directory = find(host::path(name).parent_path());
        return must(directory->create(caller, host::path(name).filename().native(),
                                      {.type = mode & S_IFMT, .attributes = {.mode = mode & ALLPERMS}}));
    }

    /// What a client that holds the handle gets.
    Result<Stat> stat(Bytes handle) {
        TRY_LET(node, table->resolve(handle, allowed));
        return node->stat(allowed);
    }

    /// The descriptors that this process has on the file, or had when it was removed.
    [[nodiscard]] int descriptors_on(const std::string& name) const {
        int count = 0;
        for (const auto& entry : host::directory_iterator("/proc/self/fd")) {
            std::error_code closed;
            if (host::read_symlink(entry, closed).native().starts_with(path(name))) ++count;
        }
        return count;
    }

private:
    TempDir folder_;
    std::optional<Unprivileged> unprivileged_;

public:
    Caller owner;
    std::string secret = "secret";
    ManualClock clock;
    std::vector<config::Export> exports;
    std::optional<ExportTable> table;
};

/// Every entry's attributes.
inline std::map<std::string, Stat> listing_of(Node& directory, const Caller& caller) {
    std::map<std::string, Stat> entries;
    must(directory.list(caller, 0, [&](Node::Entry& entry) {
        if (const Result<Stat> stat = entry.stat()) entries.emplace(entry.name(), *stat);
        return true;
    }));
    return entries;
}

}  // namespace sluice::test
