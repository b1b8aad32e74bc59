// differential SEED STEPS REFERENCE MOUNT
//
// Makes the same random file-system calls, as several users, in two empty directories. Every result, and the trees
// at the end, must agree, except as nfs_explains() allows. Runs as root.

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <grp.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <map>
#include <set>
#include <vector>

#include "base/unique_fd.h"
#include "tests/lab/programs/dice.h"

namespace sluice::lab {
namespace {

struct User {
    uid_t uid;
    gid_t gid;
    gid_t second_gid;
};

constexpr std::array<User, 4> users{{{0, 0, 0}, {1001, 1001, 2000}, {1002, 1002, 2000}, {1003, 1003, 1001}}};

void become(const User& user) {
    if (setgroups(1, &user.second_gid) != 0) throw std::runtime_error("must run as root");
    setfsgid(user.gid);
    setfsuid(user.uid);
}

struct Outcome {
    int error = 0;
    std::string value;

    bool operator==(const Outcome&) const = default;
    [[nodiscard]] std::string text() const { return error != 0 ? strerrorname_np(error) : "ok " + value; }
};

Outcome outcome_of(long result) {
    return result < 0 ? Outcome{errno} : Outcome{0, std::to_string(result)};
}

/// For calls that fill a buffer and return its length.
template <typename Fill>
Outcome filled_by(Fill fill) {
    static std::array<char, 1U << 17U> buffer;
    const ssize_t length = fill(buffer.data(), buffer.size());
    if (length < 0) return {errno};
    return {0, std::string(buffer.data(), length)};
}

/// One call's arguments. Both trees get the same, but for the start of the paths.
struct Call {
    std::string path;
    std::string other_path;
    mode_t mode;
    Dice dice;

    [[nodiscard]] const char* name() const { return path.c_str(); }
    [[nodiscard]] const char* other() const { return other_path.c_str(); }
    off_t offset() { return static_cast<off_t>(dice.below(40'000)); }
    const char* attribute() { return dice.one_of({"user.one", "user.two"}); }

    template <typename Use>
    Outcome with_file(int flags, Use use) {
        const UniqueFd file(open(name(), flags, mode));
        return file.get() < 0 ? Outcome{errno} : use(file.get());
    }

    Outcome write_to(int file) {
        const std::string data = dice.bytes(1 + dice.below(9000));
        return outcome_of(pwrite(file, data.data(), data.size(), offset()));
    }
};

Outcome status_of(const std::string& path) {
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0) return {errno};
    return {0, fmt::format("mode {:o} owner {}:{} links {} size {}", status.st_mode, status.st_uid, status.st_gid,
                           status.st_nlink, S_ISDIR(status.st_mode) ? 0 : status.st_size)};
}

Outcome digest_of(int file) {
    Outcome read = filled_by([&](char* buffer, std::size_t size) { return pread(file, buffer, size, 0); });
    if (read.error == 0)
        read.value = fmt::format("{} bytes {:x}", read.value.size(), std::hash<std::string>{}(read.value));
    return read;
}

Outcome list(Call& call) {
    DIR* directory = opendir(call.name());
    if (directory == nullptr) return {errno};
    std::multiset<std::string> names;
    errno = 0;
    while (const dirent* entry = readdir(directory)) names.insert(entry->d_name);
    const int error = errno;
    closedir(directory);
    return {error, fmt::format("{}", fmt::join(names, " "))};
}

Outcome create(Call& call) {
    const int flags = O_CREAT | call.dice.one_of({O_WRONLY, O_RDWR}) | call.dice.one_of({0, O_EXCL, O_TRUNC, O_APPEND});
    return call.with_file(flags, [&](int file) { return call.write_to(file); });
}

Outcome write_after_chmod(Call& call) {
    return call.with_file(O_WRONLY, [&](int file) {
        if (fchmod(file, 0444) != 0) return Outcome{errno};
        const Outcome written = call.write_to(file);
        return fsync(file) != 0 ? Outcome{errno} : written;
    });
}

Outcome set_times(Call& call) {
    const timespec time{static_cast<time_t>(call.dice.below(2'000'000'000)),
                        static_cast<long>(call.dice.below(1'000'000'000))};
    const std::array<timespec, 2> times{time, time};
    if (call.dice.one_in(3)) return outcome_of(utimensat(AT_FDCWD, call.name(), nullptr, 0));
    struct stat status {};
    if (utimensat(AT_FDCWD, call.name(), times.data(), 0) != 0 || stat(call.name(), &status) != 0) return {errno};
    return {0, fmt::format("{}.{}", status.st_mtim.tv_sec, status.st_mtim.tv_nsec)};
}

Outcome check_access(Call& call) {
    struct stat status {};
    if (stat(call.name(), &status) != 0) return {errno};
    // ACCESS cannot ask whether a special file is executable, or a directory writable without being searchable.
    const int wanted =
        call.dice.one_of({R_OK, S_ISDIR(status.st_mode) ? W_OK | X_OK : W_OK, S_ISSOCK(status.st_mode) ? R_OK : X_OK});
    return outcome_of(faccessat(AT_FDCWD, call.name(), wanted, AT_EACCESS));
}

Outcome change_owner(Call& call) {
    const auto uid = call.dice.one_of<uid_t>({-1U, -1U, 1001, 1002, 1003});
    const auto gid = call.dice.one_of<gid_t>({1001, 1002, 2000});
    return outcome_of(lchown(call.name(), uid, gid));
}

Outcome set_attribute(Call& call) {
    const std::string value = std::to_string(call.dice.below(1'000'000));
    const int flags = call.dice.one_of<int>({0, 0, XATTR_CREATE, XATTR_REPLACE});
    return outcome_of(setxattr(call.name(), call.attribute(), value.data(), value.size(), flags));
}

Outcome get_attribute(const std::string& path, const char* name) {
    return filled_by([&](char* buffer, std::size_t) { return getxattr(path.c_str(), name, buffer, 256); });
}

using Type = std::filesystem::file_type;

struct Operation {
    std::string_view name;
    /// What the path should mostly name. Type::unknown is anything that exists.
    Type target;
    Outcome (*run)(Call&);
};

// An operation that stands twice is chosen twice as often.
const std::vector<Operation> operations{
    {"create", Type::not_found, create},
    {"create", Type::regular, create},
    {"mkdir", Type::not_found, [](Call& c) { return outcome_of(mkdir(c.name(), c.mode)); }},
    {"mkdir", Type::not_found, [](Call& c) { return outcome_of(mkdir(c.name(), 0777)); }},
    {"mknod", Type::not_found, [](Call& c) { return outcome_of(mknod(c.name(), S_IFSOCK | c.mode, 0)); }},
    {"symlink", Type::not_found,
     [](Call& c) {
         return outcome_of(symlink(c.dice.one_of({"a", "b", "c/a"}), c.name()));
     }},
    {"link", Type::regular, [](Call& c) { return outcome_of(link(c.name(), c.other())); }},
    {"rename", Type::unknown, [](Call& c) { return outcome_of(rename(c.name(), c.other())); }},
    {"unlink", Type::unknown, [](Call& c) { return outcome_of(unlink(c.name())); }},
    {"rmdir", Type::directory, [](Call& c) { return outcome_of(rmdir(c.name())); }},
    {"chmod", Type::unknown, [](Call& c) { return outcome_of(chmod(c.name(), c.mode)); }},
    {"chown", Type::unknown, change_owner},
    {"utimes", Type::unknown, set_times},
    {"truncate", Type::regular, [](Call& c) { return outcome_of(truncate(c.name(), c.offset())); }},
    {"write", Type::regular, [](Call& c) { return c.with_file(O_WRONLY, [&](int file) { return c.write_to(file); }); }},
    {"write after chmod", Type::regular, write_after_chmod},
    {"read", Type::regular, [](Call& c) { return c.with_file(O_RDONLY, digest_of); }},
    {"list", Type::directory, list},
    {"stat", Type::unknown, [](Call& c) { return status_of(c.path); }},
    {"access", Type::unknown, check_access},
    {"readlink", Type::symlink,
     [](Call& c) { return filled_by([&](char* to, std::size_t size) { return readlink(c.name(), to, size); }); }},
    {"setxattr", Type::unknown, set_attribute},
    {"getxattr", Type::unknown, [](Call& c) { return get_attribute(c.path, c.attribute()); }},
    {"removexattr", Type::unknown, [](Call& c) { return outcome_of(removexattr(c.name(), c.attribute())); }},
};

/// What NFS itself changes, with the kernel's server too. docs/testing.md has the same list.
bool nfs_explains(std::string_view operation, const Outcome& local, const Outcome& mounted) {
    // A call that is wrong in two ways: the client checks types and the sticky bit before the server checks modes.
    const std::set<std::string_view> changes_a_directory{"unlink", "rmdir", "rename", "link"};
    const std::set<int> found_by_the_client{EPERM, ENOTDIR, EISDIR};
    return changes_a_directory.contains(operation) && local.error == EACCES &&
           found_by_the_client.contains(mounted.error);
}

Type type_of(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::symlink_status(path, ignored).type();
}

/// Mostly a path to something of the wanted type, so that calls reach more than ENOENT.
std::string choose_path(Dice& dice, const std::string& reference, Type wanted) {
    std::string path;
    for (int tries = dice.one_in(5) ? 1 : 12; tries > 0; --tries) {
        path.clear();
        Type type{};
        do {
            path += dice.one_of({"/a", "/b", "/c", "/d", "/\xff \n"});
            type = type_of(reference + path);
        } while (type == Type::directory && !dice.one_in(3));
        if (type == wanted || (wanted == Type::unknown && type != Type::not_found)) break;
    }
    return dice.one_in(30) ? path + "/a" : path;
}

mode_t choose_mode(Dice& dice) {
    if (dice.one_in(5)) return dice.below(010000);
    return dice.one_of<mode_t>({0777, 0777, 0775, 0770, 0755, 0666, 0664, 0600, 01777, 02777, 04777, 06775});
}

std::map<std::string, std::string> describe_tree(const std::string& root) {
    std::map<std::string, std::string> tree;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
        const std::string path = entry.path();
        std::string text = status_of(path).text();
        if (entry.is_symlink()) {
            text += " to " + std::filesystem::read_symlink(path).string();
        } else if (entry.is_regular_file() || entry.is_directory()) {
            text += ", " + get_attribute(path, "user.one").text() + ", " + get_attribute(path, "user.two").text();
            text += ", " + digest_of(UniqueFd(open(path.c_str(), O_RDONLY)).get()).text();
        }
        tree[path.substr(root.size())] = text;
    }
    return tree;
}

class Comparison {
public:
    Comparison(std::uint64_t seed, std::string reference, std::string mount)
        : dice_(seed), reference_(std::move(reference)), mount_(std::move(mount)) {}

    void step(unsigned number) {
        const Operation& operation = operations[dice_.below(operations.size())];
        const User& user = users[dice_.below(users.size())];
        const std::string path = choose_path(dice_, reference_, operation.target);
        const std::string other_path = choose_path(dice_, reference_, dice_.one_of({Type::not_found, Type::unknown}));
        const mode_t mode = choose_mode(dice_);
        const Dice dice(dice_.below(UINT64_MAX));
        const std::string before = fmt::format("{}; in {}", status_of(reference_ + path).text(),
                                               status_of(reference_ + path.substr(0, path.rfind('/'))).text());
        umask(dice_.one_of<mode_t>({0, 0, 002, 022}));

        become(user);
        Call local_call{reference_ + path, reference_ + other_path, mode, dice};
        Call mounted_call{mount_ + path, mount_ + other_path, mode, dice};
        const Outcome local = operation.run(local_call);
        const Outcome mounted = operation.run(mounted_call);
        become(users[0]);

        const std::string call = fmt::format("step {}: user {}: {} {:?} ({}), other path {:?}, mode {:o}", number,
                                             user.uid, operation.name, path, before, other_path, mode);
        if (local.error == 0) ++successes_;
        if (local != mounted && !nfs_explains(operation.name, local, mounted))
            differ(call, local.text(), mounted.text());
        if (local.error != 0) return;
        const Outcome local_status = status_of(local_call.path);
        const Outcome mounted_status = status_of(mounted_call.path);
        if (local_status != mounted_status) differ("after " + call, local_status.text(), mounted_status.text());
    }

    void compare_trees() {
        auto local = describe_tree(reference_);
        auto mounted = describe_tree(mount_);
        for (const auto& entry : mounted) local.try_emplace(entry.first, "missing");
        for (const auto& [path, text] : local) {
            const std::string& other = mounted.try_emplace(path, "missing").first->second;
            if (text != other) differ(fmt::format("at the end, {:?}", path), text, other);
        }
        fmt::print("  {} calls succeeded and left {} names; {} differences\n", successes_, local.size(), differences_);
    }

    [[nodiscard]] unsigned differences() const { return differences_; }

private:
    void differ(const std::string& what, const std::string& local, const std::string& mounted) {
        ++differences_;
        fmt::print("  {}\n    reference: {}\n    mount:     {}\n", what, local, mounted);
    }

    Dice dice_;
    std::string reference_;
    std::string mount_;
    unsigned successes_ = 0;
    unsigned differences_ = 0;
};

}  // namespace
}  // namespace sluice::lab

int main(int argc, char** argv) {
    if (argc != 5) {
        fmt::print(stderr, "usage: differential SEED STEPS REFERENCE MOUNT\n");
        return 2;
    }
    // After a few differences the trees have drifted apart, and more would only be noise.
    constexpr unsigned max_differences = 4;
    fmt::print("  differential seed {}\n", argv[1]);
    sluice::lab::Comparison comparison(std::stoull(argv[1]), argv[3], argv[4]);
    const auto steps = std::stoul(argv[2]);
    for (unsigned step = 0; step < steps && comparison.differences() < max_differences; ++step) comparison.step(step);
    comparison.compare_trees();
    return comparison.differences() == 0 ? 0 : 1;
}
