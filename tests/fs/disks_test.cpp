#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "tests/fs/served.h"

namespace sluice::test {
namespace {

void shell(const std::string& command) {
    CAPTURE(command);
    REQUIRE(std::system(command.c_str()) == 0);  // NOLINT(bugprone-command-processor): the test's own text
}

/// A file system of the test's own, served in place of the usual folder.
class Mounted {
public:
    Mounted(Served& served, std::string folder, std::string options)
        : served_(served), folder_(std::move(folder)), options_(std::move(options)) {
        host::create_directories(folder_);
        mount();
    }
    Mounted(const Mounted&) = delete;
    Mounted& operator=(const Mounted&) = delete;
    ~Mounted() {
        served_.table.reset();
        ::umount2(folder_.c_str(), MNT_DETACH);
    }

    void mount() {
        shell(fmt::format("mount {} '{}'", options_, folder_));
        served_.restart();
    }

    void unmount() {
        served_.table.reset();
        REQUIRE(::umount(folder_.c_str()) == 0);
    }

private:
    Served& served_;
    std::string folder_;
    std::string options_;
};

/// Returns the options that mount it.
std::string make_image(const std::string& image, const std::string& type) {
    shell(fmt::format("truncate -s {} '{}' && mkfs.{} -q '{}' >/dev/null", type == "ext4" ? "64M" : "300M", image, type,
                      image));
    return fmt::format("-o loop '{}'", image);
}

/// Drops whatever ext4 or XFS has not yet written.
void cut_power(const std::string& folder) {
    const UniqueFd fd(::open(folder.c_str(), O_RDONLY));
    const std::uint32_t without_log_flush = 2;
    REQUIRE(::ioctl(fd.get(), _IOR('X', 125, std::uint32_t), &without_log_flush) == 0);
}

/// Everything that a client can see of the root's entries, but for the times that the server chooses.
std::string describe(Served& served) {
    std::string text;
    for (const auto& [name, stat] : listing_of(*served.root(), served.owner)) {
        const NodeRef node = served.find(name);
        text += fmt::format("{} {:o} {} {} {} {} {}\n", name, stat.mode, stat.uid, stat.links, stat.size,
                            must(node->list_xattrs(served.owner)).size(), text_of(*must(node->record(allowed))));
        if (S_ISREG(stat.mode)) text += read_all(*must(node->open(false, allowed)));
    }
    return text;
}

}  // namespace

TEST_CASE("each change is on the disk when its call returns", "[.][disks]") {
    Served served(Mode::privileged);
    const std::string type = GENERATE("ext4", "xfs");
    Mounted disk(served, served.path(), make_image(served.outside("image"), type));
    const Caller& as = served.owner;
    const auto file = [&] { return must(served.find("file")->open(true, allowed)); };
    const auto place = [](const NodeRef& node) { return node->set_record(bytes_of("record"), Sync::none); };
    const std::vector<std::function<void()>> changes{
        [&] { must(served.root()->create(as, "file", {})); },
        [&] { must(served.root()->create(as, "placed", {.attributes = {.uid = 7}, .prepare = place})); },
        [&] { served.create(as, "folder", S_IFDIR | 0777); },
        [&] {
            must(served.root()->create(as, "symlink", {S_IFLNK, {.uid = 7}, "target"}));
        },
        [&] { must(served.find("symlink")->change(as, {.uid = 8})); },
        [&] { must(served.find("folder")->change(as, {.mode = 0755})); },
        [&] { must(served.find("file")->change(as, {.mode = 0444})); },
        [&] { must(served.find("file")->set_xattr(as, "name", {}, 0)); },
        [&] { must(file()->write(as, 0, bytes_of("stable"), Sync::data)); },
        [&] {
            must(file()->write(as, 6, bytes_of("committed"), Sync::none).and_then([&](std::size_t) {
                return served.find("file")->commit();
            }));
        },
        [&] { must(file()->resize(as, 3)); },
        [&] { must(served.root()->link(as, "link", *served.find("file"))); },
        [&] { must(served.root()->rename(as, "link", *served.find("folder"), "moved")); },
        [&] { must(served.root()->remove(as, "file")); }};
    for (std::size_t index = 0; index < changes.size(); ++index) {
        CAPTURE(type, index);
        changes[index]();
        const std::string acknowledged = describe(served);
        cut_power(served.path());
        disk.unmount();
        disk.mount();
        CHECK(describe(served) == acknowledged);
    }

    // The cut does lose what was not synced.
    served.put("unsynced");
    cut_power(served.path());
    disk.unmount();
    disk.mount();
    CHECK_FALSE(host::exists(served.path("unsynced")));
}

TEST_CASE("a lost write changes the verifier, and no commit hides it", "[.][disks]") {
    Served served(Mode::privileged);
    const Mounted too_small(served, served.outside("small"), "-t tmpfs -o size=12M none");
    const Mounted disk(served, served.path(), make_image(served.outside("small/image"), "ext4"));
    Node::Created made = served.create(served.owner, "file");
    shell(
        fmt::format("sync -f '{}'; ! cat /dev/zero >'{}' 2>/dev/null", served.path(), served.outside("small/filler")));
    const std::uint64_t verifier = served.table->write_verifier();
    must(made.file->write(served.owner, 0, std::vector<std::byte>(4 * mebibyte), Sync::none));

    SECTION("while the file is open") {
        CHECK_FALSE(made.node->commit());
        CHECK_FALSE(made.node->commit());
    }
    SECTION("after it was closed and a local process took the error") {
        made.file.reset();
        REQUIRE(eventually([&] { return served.descriptors_on("file") == 0; }));
        REQUIRE(::fsync(UniqueFd(::open(served.path("file").c_str(), O_RDONLY)).get()) < 0);
        (void)made.node->commit();
    }
    CHECK(served.table->write_verifier() != verifier);
}

TEST_CASE("a full disk is reported, and a copy crosses file systems", "[.][disks]") {
    Served served(Mode::privileged);
    served.exports.push_back({.name = "small", .path = served.outside("small")});
    const Mounted small(served, served.outside("small"), "-t tmpfs -o size=64K none");
    const OpenFileRef file = must(served.root(1)->create(served.owner, "file", {})).file;
    served.put("source", "text");
    CHECK(must(file->copy_from(served.owner, *must(served.find("source")->open(false, allowed)), 0, 0, 9)) == 4);
    CHECK(read_all(*file) == "text");
    CHECK(must(file->write(served.owner, 0, std::vector<std::byte>(mebibyte), Sync::all)) == 64 * kibibyte);
    CHECK(error_of(file->write(served.owner, mebibyte, bytes_of("x"), Sync::all)) == std::errc::no_space_on_device);
    CHECK(must(served.table->exports()[1]->space()).available_bytes == 0);
}

TEST_CASE("handles survive a new device number, and a removed export can be unmounted", "[.][disks]") {
    Served served(Mode::privileged);
    const std::string type = GENERATE("ext4", "xfs", "btrfs");
    Mounted disk(served, served.path(), make_image(served.outside("image"), type));
    const auto handle = handle_of(served.create(served.owner, "file").node);
    const std::uint64_t device = served.root()->key().device;
    served.table->reload({});
    served.idle();
    REQUIRE(eventually([&] { return ::umount(served.path().c_str()) == 0; }));

    // These take the loop device and the anonymous device number that have just become free.
    const Mounted loop(served, served.outside("loop"), make_image(served.outside("other"), "ext4"));
    const Mounted first(served, served.outside("first"), "-t tmpfs none");
    const Mounted second(served, served.outside("second"), "-t tmpfs none");
    disk.mount();
    CHECK(served.root()->key().device != device);
    CHECK(served.stat(handle));
}

TEST_CASE("mounts and subvolumes below an export are not served", "[.][disks]") {
    Served served(Mode::privileged);
    const Mounted disk(served, served.path(), make_image(served.outside("image"), "btrfs"));
    served.put("plain/file");
    shell(fmt::format("btrfs -q subvolume create '{}'", served.path("subvolume")));
    const Mounted foreign(served, served.path("foreign"), "-t tmpfs none");
    const Mounted bound(served, served.path("bound"), fmt::format("--bind '{}'", served.path("plain")));
    for (const char* name : {"subvolume", "foreign", "bound"}) {
        CHECK(error_of(served.root()->lookup(served.owner, name)) == denied);
        CHECK(error_of(served.root()->remove(served.owner, name)) == denied);
        CHECK(error_of(served.root()->rename(served.owner, "plain", *served.root(), name)) == denied);
    }
    CHECK(listing_of(*served.root(), served.owner).size() == 1);

    served.exports.push_back({.name = "subvolume", .path = served.path("subvolume")});
    served.table->reload(served.exports);
    CHECK(served.root(1)->create(served.owner, "file", {}));
}

TEST_CASE("an export on a read-only mount cannot write through another export's descriptor", "[.][disks]") {
    Served served(Mode::privileged);
    served.exports.push_back({.name = "view", .path = served.outside("view")});
    const Mounted view(served, served.outside("view"), fmt::format("--bind -o ro '{}'", served.path()));
    const Node::Created made = served.create(served.owner, "file");
    CHECK(must(served.find("file", 1)->permits(served.owner, R_OK | W_OK)) == R_OK);
    CHECK(error_of(served.find("file", 1)->open(true, allowed)) == std::errc::read_only_file_system);
    CHECK(error_of(served.find("file", 1)->change(served.owner, {.mode = 0})) == std::errc::read_only_file_system);
}

}  // namespace sluice::test
