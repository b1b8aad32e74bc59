#include <sys/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <random>

#include "tests/fs/served.h"

namespace sluice::test {
namespace {

using Tag = AclEntry::Tag;

const Caller alice = user(2001);
const Caller bob = user(2002, {3000});
const Caller carol = user(2003);
constexpr unsigned everything = R_OK | W_OK | X_OK;

mode_t mode_of(const NodeRef& node) {
    return must(node->stat(allowed)).mode & ALLPERMS;
}

/// Makes a thread of root's like a service's: another user, with capabilities that setfsuid() leaves alone.
void keep_capabilities_as(uid_t uid) {
    cap_t capabilities = ::cap_get_proc();
    ::prctl(PR_SET_KEEPCAPS, 1);
    ::syscall(SYS_setresuid, uid, uid, uid);
    ::cap_set_proc(capabilities);
    ::cap_free(capabilities);
}

}  // namespace

TEST_CASE("users own what they create, and get from others only what the mode gives") {
    Served served(GENERATE(modes()));
    served.create(alice, "home", S_IFDIR | 0755);
    served.create(alice, "home/file", S_IFREG | 0640);
    served.create(alice, "home/private", S_IFDIR | 0700);
    served.create(alice, "top");
    if (GENERATE(false, true)) served.restart();
    const NodeRef root = served.root();
    const NodeRef home = served.find("home");
    const NodeRef file = served.find("home/file");

    CHECK(must(file->stat(allowed)).uid == 2001);
    CHECK(listing_of(*home, bob).at("file").gid == 2001);
    CHECK(must(file->permits(alice, everything)) == (R_OK | W_OK));
    CHECK(must(file->permits(bob, everything)) == 0);
    CHECK(must(file->permits(user(2002, {2001}), everything)) == R_OK);
    CHECK(error_of(served.find("home/private")->lookup(bob, "any")) == denied);
    CHECK(error_of(served.find("home/private")->list(bob, 0, [](Node::Entry&) { return true; })) == denied);
    CHECK(error_of(home->create(bob, "new", {})) == denied);
    CHECK(error_of(home->create(bob, "file", {})) == std::errc::file_exists);
    CHECK(error_of(home->remove(bob, "file")) == denied);
    CHECK(error_of(home->rename(bob, "file", *root, "taken")) == denied);
    CHECK(error_of(home->link(bob, "link", *served.create(bob, "bobs").node)) == denied);
    CHECK(error_of(file->change(bob, {.mode = 0666})) == not_permitted);
    CHECK(error_of(file->change(bob, {.uid = 2002})) == not_permitted);
    CHECK(error_of(file->change(bob, {.modified = timespec{1, 0}})) == not_permitted);
    CHECK(error_of(file->change(bob, {.modified = timespec{0, UTIME_NOW}})) == denied);
    CHECK(error_of(file->change(alice, {.uid = 2002})) == not_permitted);
    CHECK(error_of(file->change(alice, {.gid = 3000})) == not_permitted);
    CHECK(error_of(file->get_xattr(bob, "name")) == denied);
    CHECK(error_of(file->set_xattr(bob, "name", {}, 0)) == denied);
    CHECK(error_of(file->list_xattrs(bob)) == denied);

    // The root is sticky.
    CHECK(error_of(root->remove(bob, "top")) == not_permitted);
    CHECK(error_of(root->rename(bob, "top", *root, "mine")) == not_permitted);
    CHECK(error_of(root->rename(bob, "bobs", *root, "top")) == not_permitted);
    must(root->remove(alice, "top"));

    must(file->change(user(2001, {3000}), {.mode = 0660, .gid = 3000}));
    CHECK(must(file->permits(bob, everything)) == (R_OK | W_OK));
    must(file->change(bob, {.modified = timespec{0, UTIME_NOW}}));
}

TEST_CASE("a directory that may be read but not searched gives names only") {
    Served served(GENERATE(modes()));
    served.put("folder/file");
    ::chmod(served.path("folder").c_str(), 0744);
    std::vector<std::errc> errors;
    must(served.find("folder")->list(alice, 0, [&](Node::Entry& entry) {
        errors = {error_of(entry.stat()), error_of(entry.handle())};
        return true;
    }));
    CHECK(errors == std::vector{denied, denied});
}

TEST_CASE("an id that the kernel cannot take gains nothing") {
    Served served(GENERATE(modes()));
    served.put("folder/file", "", 0600);
    const Caller nobody = user(static_cast<uid_t>(-1));
    CHECK_FALSE(served.find("folder")->create(nobody, "new", {}));
    CHECK_FALSE(served.find("folder")->remove(nobody, "file"));
    CHECK_FALSE(served.find("folder/file")->change(nobody, {.mode = 0666}));
    CHECK(must(served.find("folder/file")->permits(nobody, everything)) == 0);
}

TEST_CASE("new files get the mode, group, times and ACL that POSIX gives them, whatever the process's umask") {
    Served served(GENERATE(modes()));
    const mode_t original = ::umask(GENERATE(0, 077));
    const NodeRef root = served.root();
    const Caller member = user(2001, {3000});
    const auto make = [&](const NodeRef& parent, const char* name, mode_t type, const Changes& attributes) {
        return must(parent->create(member, name, {.type = type, .attributes = attributes})).node;
    };
    CHECK(mode_of(make(root, "open", S_IFREG, {.mode = 0666})) == 0666);
    CHECK(mode_of(make(root, "masked", S_IFREG, {.mode = 0666, .umask = 027})) == 0640);
    CHECK(mode_of(make(root, "fifo", S_IFIFO, {.mode = 0666, .umask = 002})) == 0664);
    const Stat dated =
        must(make(root, "dated", S_IFREG, {.mode = 0400, .accessed = timespec{1, 2}, .modified = timespec{3, 4}})
                 ->stat(allowed));
    CHECK((dated.accessed.tv_nsec == 2 && dated.modified.tv_sec == 3));

    const NodeRef shared = make(root, "shared", S_IFDIR, {.mode = 0777, .gid = 3000});
    must(shared->change(member, {.mode = 02777}));
    const NodeRef below = served.create(carol, "shared/below", S_IFDIR | 0775).node;
    CHECK(mode_of(below) == 02775);
    CHECK(must(below->stat(allowed)).gid == 3000);

    const std::vector<AclEntry> for_carol{{Tag::owner, 0, everything},
                                          {Tag::user, 2003, R_OK | W_OK},
                                          {Tag::owning_group, 0, 0},
                                          {Tag::mask, 0, everything},
                                          {Tag::other, 0, 0}};
    const NodeRef project = make(root, "project", S_IFDIR, {.acl = Acl{for_carol, for_carol}});
    CHECK(must(project->acl()).inherited == for_carol);
    const NodeRef inheriting = make(project, "file", S_IFREG, {.mode = 0666, .umask = 077});
    CHECK(mode_of(inheriting) == 0660);
    CHECK(must(inheriting->permits(carol, everything)) == (R_OK | W_OK));
    must(project->change(member, {.acl = Acl{for_carol}}));
    CHECK(must(project->acl()).inherited.empty());
    ::umask(original);
}

TEST_CASE("an ACL takes effect at once, also when a local process sets it") {
    Served served(GENERATE(modes()));
    served.put("file");
    served.put("template");
    const NodeRef file = served.find("file");
    CHECK(must(file->acl()).access.size() == 3);
    const Acl without_bob{
        {{Tag::owner, 0, R_OK | W_OK}, {Tag::user, 2002, 0}, {Tag::owning_group, 0, R_OK}, {Tag::other, 0, R_OK}}};
    must(served.find("template")->change(served.owner, {.acl = without_bob}));
    CHECK(must(served.find("template")->acl()).access.at(3).tag == Tag::mask);
    CHECK(error_of(file->change(served.owner, {.acl = Acl{{{Tag::user, 1, R_OK}}}})) == std::errc::invalid_argument);

    std::array<char, 256> stored{};
    const char* name = "system.posix_acl_access";
    const ssize_t size = ::getxattr(served.path("template").c_str(), name, stored.data(), stored.size());
    for (int round = 0; round < 50; ++round) {
        CHECK(must(file->permits(bob, R_OK)) == R_OK);
        REQUIRE(::setxattr(served.path("file").c_str(), name, stored.data(), size, 0) == 0);
        CHECK(must(file->permits(bob, R_OK)) == 0);
        CHECK(must(file->permits(carol, R_OK)) == R_OK);
        ::removexattr(served.path("file").c_str(), name);
    }
}

TEST_CASE("an open file stays writable when its mode does not, and writing clears set-id bits") {
    Served served(GENERATE(modes()));
    const Node::Created made = served.create(alice, "file", S_IFREG);
    CHECK(must(made.file->write(alice, 0, bytes_of("text"), Sync::all)) == 4);
    CHECK(mode_of(made.node) == 0);

    served.put("program", "", 0666);
    const NodeRef program = served.find("program");
    const OpenFileRef file = must(program->open(true, allowed));
    const auto clears = [&](auto&& write) {
        must(program->change(served.owner, {.mode = 06777}));
        REQUIRE(mode_of(program) == 06777);
        must(write());
        return mode_of(program) == 0777;
    };
    CHECK(clears([&] { return file->write(alice, 0, bytes_of("x"), Sync::none); }));
    CHECK(clears([&] { return file->resize(alice, 100); }));
    CHECK(clears([&] { return program->note_remote_write({.size = 200}); }));
}

TEST_CASE("an unprivileged daemon lends its user to no guest, and can open its own files whatever their mode") {
    Served served(Mode::unprivileged);
    const NodeRef program = served.create(alice, "program", S_IFREG | 06755).node;
    CHECK(mode_of(program) == 0755);
    must(program->change(alice, {.mode = 06755}));
    CHECK(mode_of(program) == 0755);

    served.put("mine", "text", 0);
    CHECK(must(served.find("mine")->permits(user(65534), everything)) == 0);
    CHECK(error_of(served.root()->link(alice, "link", *served.find("mine"))) == not_permitted);
    CHECK(read_all(*must(served.find("mine")->open(true, allowed))) == "text");
    CHECK(mode_of(served.find("mine")) == 0);

    const NodeRef closed = served.create(served.owner, "closed", S_IFDIR).node;
    served.idle();
    must(must(served.table->resolve(closed->handle(), allowed))->change(served.owner, {.mode = 0700}));
}

TEST_CASE("devices and FIFOs are named but never opened") {
    Served served(GENERATE(modes()));
    const NodeRef fifo = served.create(served.owner, "fifo", S_IFIFO | 0666).node;
    CHECK(error_of(fifo->open(false, allowed)) == std::errc::invalid_argument);
    CHECK_FALSE(fifo->commit());
    CHECK_FALSE(fifo->lease(false, [] {}));
    CHECK_FALSE(fifo->test_lock({0, 1, Node::LockMode::read}));
    must(fifo->change(served.owner, {.mode = 0600}));
    // This fails only while nobody has it open for reading.
    CHECK((::open(served.path("fifo").c_str(), O_WRONLY | O_NONBLOCK) < 0 && errno == ENXIO));
    CHECK(error_of(served.root()->create(alice, "null", {.type = S_IFCHR, .device = makedev(1, 3)})) == not_permitted);
}

TEST_CASE("the server's record is hidden from clients and readable whatever the mode", "[xattr]") {
    Served served(GENERATE(modes()));
    const auto place = [](const NodeRef& node) { return node->set_record(bytes_of("placement"), Sync::none); };
    must(served.root()->create(served.owner, "file", {.attributes = {.mode = 0}, .prepare = place}));
    served.put("plain");
    served.restart();
    const NodeRef file = served.find("file");
    CHECK(error_of(file->record(forbidden)) == would_block);
    CHECK(text_of(*must(file->record(allowed))) == "placement");
    CHECK(text_of(*must(file->record(forbidden))) == "placement");
    CHECK(must(served.find("plain")->record(allowed))->empty());

    must(file->change(served.owner, {.mode = 0600}));
    const std::string large(2000, 'v');
    CHECK(must(file->set_xattr(served.owner, "note", bytes_of(large), XATTR_CREATE)).atomic);
    CHECK(error_of(file->set_xattr(served.owner, "note", {}, XATTR_CREATE)) == std::errc::file_exists);
    CHECK(text_of(must(file->get_xattr(served.owner, "note"))) == large);
    CHECK(must(file->list_xattrs(served.owner)) == std::vector<std::string>{"note"});
    CHECK_FALSE(file->get_xattr(served.owner, "sluice.record"));
    CHECK_FALSE(file->set_xattr(served.owner, "sluice.record", bytes_of("forged"), 0));
    CHECK_FALSE(file->remove_xattr(served.owner, "sluice.record"));
    CHECK_FALSE(file->set_xattr(served.owner, {"note\0", 5}, {}, 0));
    must(file->remove_xattr(served.owner, "note"));
    CHECK(must(file->list_xattrs(served.owner)).empty());
}

TEST_CASE("handles and records carry over from a privileged daemon to an unprivileged one", "[.][root][xattr]") {
    Served served(Mode::privileged);
    const auto handle = handle_of(served.create(user(Unprivileged::id), "file", S_IFREG | 0200).node);
    must(served.find("file")->set_record(bytes_of("placement"), Sync::all));
    served.table.reset();
    host::remove_all(served.outside("state"));
    const Unprivileged scope;
    host::create_directory(served.outside("state"));
    served.restart();
    CHECK(text_of(*must(must(served.table->resolve(handle, allowed))->record(allowed))) == "placement");
    served.table.reset();
}

TEST_CASE("a write by a member of the group leaves a set-gid bit that grants nothing", "[.][root]") {
    Served served(Mode::privileged);
    const Node::Created made = served.create(alice, "file", S_IFREG);
    must(made.node->change(alice, {.mode = 02666}));
    must(made.file->write(alice, 0, bytes_of("x"), Sync::none));
    CHECK(mode_of(made.node) == 02666);
}

TEST_CASE("root sets owner and set-id bits together, and makes devices", "[.][root]") {
    Served served(Mode::privileged);
    const Changes wanted{.mode = 06755, .uid = 2001, .gid = 3000};
    const NodeRef made = must(served.root()->create(served.owner, "made", {.attributes = wanted})).node;
    const NodeRef changed = served.create(served.owner, "changed").node;
    must(changed->change(served.owner, wanted));
    for (const NodeRef& node : {made, changed}) {
        CHECK(mode_of(node) == 06755);
        CHECK(must(node->stat(allowed)).uid == 2001);
    }
    const NodeRef device =
        must(served.root()->create(served.owner, "null", {.type = S_IFCHR, .device = makedev(1, 3)})).node;
    CHECK(must(device->stat(allowed)).device_minor == 3);
    CHECK_FALSE(device->open(true, allowed));
}

TEST_CASE("permits() agrees with the kernel on random modes and ACLs", "[.][root]") {
    Served served(GENERATE(modes()));
    CAPTURE(Catch::rngSeed());
    std::mt19937 random(Catch::rngSeed());
    served.put("file");
    const NodeRef file = served.find("file");
    const UniqueFd fd(::open(served.path("file").c_str(), O_PATH));
    const auto rights = [&] { return static_cast<unsigned>(random() % 8); };
    for (int round = 0; round < 60; ++round) {
        // The daemon's own user needs every right, or it would limit the others.
        Acl acl{{{Tag::owner, 0, everything}, {Tag::owning_group, 0, rights()}, {Tag::other, 0, rights()}}};
        if (random() % 2 == 0) acl.access.push_back({Tag::user, 2001, rights()});
        if (random() % 2 == 0) acl.access.push_back({Tag::group, 3000, rights()});
        if (random() % 2 == 0) acl.access.push_back({Tag::mask, 0, rights()});
        must(file->change(served.owner, {.acl = acl}));
        for (const Caller& caller : {alice, bob, carol, user(2004, {served.owner.credentials.gid, 3000})}) {
            unsigned expected = 0;
            std::thread([&] {
                const Credentials& as = caller.credentials;
                ::syscall(SYS_setresuid, -1, 0, -1);
                ::syscall(SYS_setgroups, as.groups.size(), as.groups.data());
                ::setfsgid(as.gid);
                ::setfsuid(as.uid);
                for (const unsigned right : {R_OK, W_OK, X_OK}) {
                    if (::faccessat(fd.get(), "", right, AT_EACCESS | AT_EMPTY_PATH) == 0) expected |= right;
                }
            }).join();
            CAPTURE(round, caller.credentials.uid);
            CHECK(must(file->permits(caller, everything)) == expected);
        }
    }
}

TEST_CASE("a reactor never takes on a caller's identity, which would cost it its RDMA descriptors", "[.][root]") {
    Served served(Mode::privileged);
    const Node::Created made = served.create(served.owner, "file");
    const Acl acl{{{Tag::owner, 0, everything},
                   {Tag::user, alice.credentials.uid, everything},
                   {Tag::owning_group, 0, 0},
                   {Tag::mask, 0, everything},
                   {Tag::other, 0, 0}}};
    must(made.node->change(served.owner, {.acl = acl}));
    CHECK(must(made.node->permits(alice, R_OK)) == R_OK);
    CHECK(error_of(made.node->permits(on_reactor(alice), R_OK)) == would_block);
    CHECK(error_of(made.file->write(on_reactor(alice), 0, bytes_of(served.secret), Sync::none)) == would_block);
}

TEST_CASE("a daemon with capabilities but not root lends them to no user, and keeps them", "[.][root]") {
    Served served(Mode::privileged);
    served.put("folder/file", "", 0600);
    served.table.reset();
    constexpr uid_t service = 1600;
    std::vector<std::errc> errors;
    bool is_itself = false;
    std::thread([&] {
        keep_capabilities_as(service);
        served.restart();
        const NodeRef folder = served.root()->lookup(alice, "folder").value();
        for (const Caller& caller : {alice, user(service), user(0), bob}) {
            errors.push_back(error_of(folder->create(caller, std::to_string(caller.credentials.uid), {})));
        }
        const UniqueFd needs_capability(::open(served.path("folder/file").c_str(), O_RDWR));
        is_itself = needs_capability && static_cast<uid_t>(::setfsuid(-1)) == service && ::setfsgid(-1) == 0 &&
                    ::group_member(3000) == 0;
    }).join();
    CHECK(errors == std::vector{denied, denied, std::errc{}, denied});
    CHECK(is_itself);
}

}  // namespace sluice::test
