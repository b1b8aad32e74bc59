#include "nfs4/ops/admission.h"
#include "tests/nfs4/protocol.h"

namespace sluice::nfs4::protocol_test {
namespace {

using Outcomes = std::map<std::string, Status>;

constexpr std::uint32_t alice = 1001;
constexpr std::uint32_t bob = 1002;
constexpr std::uint32_t nobody = 65534;

void admit_only_elsewhere(config::Export& rules) {
    rules.clients = {false, {*Network::parse("192.0.2.0/24")}};
}

/// Tries every operation that changes an export, through handles and an open that the client already has.
Outcomes try_changes(NfsClient& client, const Handle& folder, const Opened& opened) {
    const auto& [file, stateid, delegation] = opened;
    return {
        {"WRITE", client.write(file, stateid, "x")},
        {"anonymous WRITE", client.write(file, anonymous_stateid, "x")},
        {"bypassing WRITE", client.write(file, bypass_stateid, "x")},
        {"SETATTR size", client.status(file, SetAttr{stateid, size_value(0)})},
        {"SETATTR mode", client.status(file, SetAttr{stateid, mode_value(0)})},
        {"ALLOCATE", client.status(file, Allocate{stateid, 0, 100})},
        {"DEALLOCATE", client.status(file, Deallocate{stateid, 0, 1})},
        {"COPY", client.status(file, SaveFh{}, Copy{stateid, stateid, 0, 4, 2})},
        {"CLONE", client.status(file, SaveFh{}, Clone{stateid, stateid, 0, 4096, 0})},
        {"SETXATTR", client.status(file, SetXattr{{}, "key"})},
        {"REMOVEXATTR", client.status(file, RemoveXattr{"key"})},
        {"OPEN to write", client.status(folder, client.open_request("file", share::write))},
        {"OPEN to create", client.status(folder, creating(client.open_request("new", share::read)))},
        {"CREATE", client.status(folder, Create{FileType::directory, "new"})},
        {"LINK", client.status(file, SaveFh{}, folder, Link{"new"})},
        {"RENAME", client.status(folder, SaveFh{}, Rename{"file", "new"})},
        {"REMOVE", client.status(folder, Remove{"file"})},
    };
}

Outcomes try_looking(NfsClient& client, const Handle& folder, const Opened& opened) {
    return {
        {"LOOKUP of the export", client.status(PutRootFh{}, Lookup{"data"})},
        {"LOOKUP", client.status(folder, Lookup{"file"})},
        {"READDIR", client.status(folder, ReadDir{.max_bytes = 4096})},
        {"GETATTR", client.status(opened.file, GetAttr{{Attribute::size}})},
        {"READ", status_of(client.read(opened.file, opened.stateid))},
        {"OPEN", client.status(folder, client.open_request("file", share::read, 0, "reader"))},
    };
}

void check_all(const Outcomes& outcomes, Status expected) {
    for (const auto& [operation, status] : outcomes) {
        INFO(operation);
        CHECK(status == expected);
    }
}

std::vector<std::string> exports_listed(NfsClient& client) {
    std::vector<std::string> names;
    client::Results results = client.session.run(PutRootFh{}, ReadDir{.max_bytes = 4096});
    must(results.read<PutRootFh, ReadDir>());
    must(results.read_entries([&](const DirectoryEntry& entry) { names.emplace_back(entry.name); }));
    return names;
}

TEST_CASE("by default an export admits only privileged TCP ports of this host, and RDMA from it") {
    const config::Export defaults;
    const auto peer = [](std::string_view address, bool on_this_host, bool over_rdma) {
        return Peer{*Address::parse(address), {}, over_rdma, on_this_host};
    };
    CHECK(status_of(ops::admit(defaults, peer("127.0.0.1:1023", true, false))) == Status::ok);
    CHECK(status_of(ops::admit(defaults, peer("127.0.0.1:1024", true, false))) == Status::perm);
    CHECK(status_of(ops::admit(defaults, peer("192.0.2.1:40000", true, true))) == Status::ok);
    CHECK(status_of(ops::admit(defaults, peer("192.0.2.2:700", false, false))) == Status::access);
    CHECK(status_of(ops::admit(defaults, peer("192.0.2.2:700", false, true))) == Status::access);

    NfsServer server([](auto& settings) { settings.exports = {{.name = "data", .path = settings.exports[0].path}}; });
    CHECK(status_of(client::Session::open(server.connect())) == Status::perm);
}

TEST_CASE("a reload's rules apply at once, to handles and opens from before it") {
    NfsServer server;
    server.write_file("file", "content");
    NfsClient client(server);
    const Handle folder = client.find();
    const Opened opened = must(client.open("file"));
    const auto refuses_all = [&](Status refusal) {
        check_all(try_changes(client, folder, opened), refusal);
        check_all(try_looking(client, folder, opened), refusal);
        CHECK(exports_listed(client) == std::vector<std::string>{"other"});
    };

    SECTION("read_only") {
        server.reload([](auto& settings) { settings.exports[0].read_only = true; });
        check_all(try_changes(client, folder, opened), Status::rofs);
        check_all(try_looking(client, folder, opened), Status::ok);
        CHECK(must(client.call(opened.file, Access{access_bit::read | access_bit::modify})).granted ==
              access_bit::read);
    }
    SECTION("clients") {
        server.reload([](auto& settings) { admit_only_elsewhere(settings.exports[0]); });
        refuses_all(Status::access);
    }
    SECTION("secure_ports") {
        server.reload([](auto& settings) { settings.exports[0].secure_ports = true; });
        refuses_all(Status::perm);
    }
    SECTION("a removed export") {
        server.reload([](auto& settings) { settings.exports.erase(settings.exports.begin()); });
        check_all(try_changes(client, folder, opened), Status::stale);
    }
    CHECK(server.read_file("file") == "content");
    CHECK_FALSE(server.has("new"));
}

TEST_CASE("a host that no export lists gets no client ID and cannot join a session") {
    NfsServer server;
    NfsClient client(server);
    server.reload([](auto& settings) { std::ranges::for_each(settings.exports, admit_only_elsewhere); });
    client::Channel channel = server.connect();
    CHECK(channel.run(ExchangeId{.owner = "x"}).status() == Status::access);
    CHECK(channel.run(Sequence{client.session.granted().session, 1, 1}).status() == Status::access);
    // Nor can it keep its locks by renewing its lease on the connection that it has.
    CHECK(client.session.run(PutRootFh{}).status() == Status::access);
}

TEST_CASE("a handle that the server did not make leads nowhere") {
    NfsServer server;
    server.write_file("file");
    NfsClient client(server);
    const Handle genuine = client.find("file");

    std::vector<Handle> forgeries{NfsClient(*std::make_unique<NfsServer>()).find(), genuine};
    forgeries.back().bytes.push_back({});
    for (std::size_t size = 0; size < genuine.bytes.size(); ++size) {
        forgeries.emplace_back(Bytes(genuine.bytes).first(size));
        for (int bit = 0; bit < 8; ++bit) forgeries.emplace_back(genuine).bytes[size] ^= std::byte{1} << bit;
    }
    std::set<Status> answers;
    for (const Handle& forged : forgeries) answers.insert(client.status(forged, GetAttr{{Attribute::fileid}}));
    answers.erase(Status::stale);
    CHECK(answers == std::set{Status::badhandle});
}

TEST_CASE("no name or link leads out of an export") {
    NfsServer server;
    server.make_folder("folder");
    server.write_file("folder/file");
    std::filesystem::create_directory_symlink(server.path("../other"), server.path("link"));
    NfsClient client(server);
    const Handle top = client.find();
    const Handle file = client.find("folder/file");

    using namespace std::string_literals;
    const std::map<std::string, Status> names{
        {"", Status::inval},         {".", Status::badname},
        {"..", Status::badname},     {"../x", Status::badname},
        {"a\0b"s, Status::badname},  {"folder/file", Status::badname},
        {"link/x", Status::badname}, {std::string(256, 'n'), Status::nametoolong}};
    for (const auto& [name, refusal] : names) {
        INFO(name);
        check_all({{"LOOKUP", client.status(top, Lookup{name})},
                   {"SECINFO", client.status(top, Secinfo{name})},
                   {"OPEN", client.status(top, creating(client.open_request(name)))},
                   {"CREATE", client.status(top, Create{FileType::directory, name})},
                   {"LINK", client.status(file, SaveFh{}, top, Link{name})},
                   {"RENAME to", client.status(top, SaveFh{}, Rename{"folder", name})},
                   {"RENAME from", client.status(top, SaveFh{}, Rename{name, "new"})},
                   {"REMOVE", client.status(top, Remove{name})}},
                  refusal);
    }

    CHECK(client.status(top, Lookup{"link"}, Lookup{"x"}) == Status::symlink);
    CHECK(client.status(top, creating(client.open_request("link"))) == Status::symlink);
    CHECK(Handle(must(client.call(top, LookupParent{}, GetFh{}))) == Handle(must(client.call(PutRootFh{}, GetFh{}))));
    CHECK(client.status(PutRootFh{}, LookupParent{}) == Status::noent);
    const Handle other = client.find_export("other");
    CHECK(client.status(file, SaveFh{}, other, Link{"x"}) == Status::xdev);
    CHECK(client.status(top, SaveFh{}, other, Rename{"folder", "x"}) == Status::xdev);
}

TEST_CASE("a directory that is moved out of its export is out of reach") {
    NfsServer server;
    server.make_folder("folder");
    NfsClient client(server);
    const Handle folder = client.find("folder");
    server.write_file("../secret");
    std::filesystem::rename(server.path("folder"), server.path("../folder"));
    server.write_file("../folder/later");

    check_all({{"LOOKUPP", client.status(folder, LookupParent{}, Lookup{"secret"})},
               {"LOOKUP", client.status(folder, Lookup{"later"})},
               {"READDIR", client.status(folder, ReadDir{.max_bytes = 4096})},
               {"CREATE", client.status(folder, Create{FileType::directory, "new"})}},
              Status::stale);
}

TEST_CASE("a FIFO is never opened") {
    NfsServer server;
    NfsClient client(server);
    const Handle fifo = must(client.call(client.find(), Create{FileType::fifo, "fifo", mode_value(0666)}, GetFh{}));
    check_all({{"OPEN", status_of(client.open("fifo"))},
               {"READ", status_of(client.read(fifo))},
               {"WRITE", client.write(fifo, anonymous_stateid, "x")},
               {"COMMIT", client.status(fifo, Commit{})},
               {"LOCKT", client.status(fifo, LockTest{LockType::read, 0, 1})}},
              Status::wrong_type);
}

TEST_CASE("a stateid works only for its own client and file") {
    NfsServer server;
    server.write_file("file", "content");
    server.write_file("second");
    NfsClient owner(server);
    NfsClient thief(server);
    const Opened opened = must(owner.open("file"));
    const Stateid lock = must(owner.call(opened.file, owner.lock_request(opened, LockType::write, 0, 1)));
    Stateid forged = opened.stateid;
    forged.other.front() ^= std::byte{1};

    check_all({{"READ", status_of(thief.read(opened.file, opened.stateid))},
               {"WRITE", thief.write(opened.file, lock, "x")},
               {"CLOSE", thief.close(opened)},
               {"LOCK", thief.status(opened.file, owner.lock_request(opened, LockType::write, 5, 1))},
               {"LOCKU", thief.status(opened.file, Unlock{LockType::write, 0, lock, 0, 1})},
               {"FREE_STATEID", thief.status(FreeStateid{lock})},
               {"TEST_STATEID", test_stateid(thief, opened.stateid)},
               {"another file", owner.write(owner.find("second"), opened.stateid, "x")},
               {"another kind", owner.status(opened.file, DelegReturn{opened.stateid})},
               {"forged", owner.write(opened.file, forged, "x")},
               {"no current stateid", owner.write(opened.file, current_stateid, "x")}},
              Status::bad_stateid);
    CHECK(test_stateid(owner, lock) == Status::ok);
}

TEST_CASE("by default root is nobody, as is a call with no credential", "[.root]") {
    NfsServer server([](auto& settings) { settings.exports = {{.name = "data", .path = settings.exports[0].path}}; });
    server.write_file("private", "secret", 0660);
    auto session = must(client::Session::open(server.connect(2, true)));
    const Handle top = must(session.call(PutRootFh{}, Lookup{"data"}, GetFh{}));

    SECTION("root") {}
    SECTION("root's group among the others") {
        session.channel().act_as(0, 0, std::array{0U});
    }
    SECTION("the ID that the kernel ignores") {
        session.channel().act_as(UINT32_MAX, UINT32_MAX);
    }
    SECTION("AUTH_NONE") {
        session.channel().credential() = {};
    }

    CHECK(session.run(top, Lookup{"private"}, Read{anonymous_stateid, 0, 9}).status() == Status::access);
    CHECK(session.run(top, Lookup{"private"}, SetAttr{{}, mode_value(0666)}).status() == Status::perm);
    CHECK(session.run(top, Create{FileType::block, "disk", {}, {}, 7, 0}).status() == Status::perm);
    const Values roots({Attribute::owner}, std::string_view("0"));
    CHECK(session.run(top, Create{FileType::directory, "gift", roots}).status() == Status::perm);
    must(session.call(top, Create{FileType::directory, "made"}));
    CHECK(server.stat_of("made").st_uid == nobody);
    CHECK(server.stat_of("made").st_gid == nobody);
}

TEST_CASE("the kernel's rules decide what each user may do", "[.root]") {
    NfsServer server;
    std::filesystem::permissions(server.path(""), std::filesystem::perms(01777));
    NfsClient client(server);
    const Handle top = client.find();
    client.act_as(alice);
    const Opened opened = must(client.open(top, creating(client.open_request("file"), {}, mode_value(0640))));
    REQUIRE(client.write(opened.file, opened.stateid, "content") == Status::ok);

    SECTION("presenting another user's stateid gains nothing") {
        client.act_as(bob);
        Outcomes outcomes = try_changes(client, top, opened);
        for (const char* own : {"OPEN to create", "CREATE", "LINK"}) outcomes.erase(own);
        for (auto& [operation, status] : outcomes) status = status == Status::perm ? Status::access : status;
        check_all(outcomes, Status::access);
        CHECK(status_of(client.read(opened.file, opened.stateid)) == Status::access);
    }
    SECTION("a supplementary group counts") {
        client.session.channel().act_as(bob, bob, std::array{7U, alice});
        CHECK(must(client.read(opened.file)) == "content");
        CHECK(client.write(opened.file, anonymous_stateid, "x") == Status::access);
    }
    SECTION("an open outlasts a change of mode") {
        must(client.call(opened.file, SetAttr{{}, mode_value(0666)}));
        client.act_as(bob);
        const Opened guest = must(client.open("file", share::both, 0, "bob"));
        std::filesystem::permissions(server.path("file"), std::filesystem::perms(0400));
        CHECK(client.write(guest.file, guest.stateid, "x") == Status::ok);
        CHECK(status_of(client.open("file", share::write, 0, "bob again")) == Status::access);
    }
    SECTION("a write clears set-uid") {
        must(client.call(opened.file, SetAttr{{}, mode_value(04777)}));
        client.act_as(bob);
        REQUIRE(client.write(opened.file, anonymous_stateid, "x") == Status::ok);
        CHECK((server.stat_of("file").st_mode & ALLPERMS) == 0777);
    }
    SECTION("guessing the verifier of an exclusive create gains nothing") {
        const Values mode = mode_value(0600);
        const Open request = creating(client.open_request("exclusive"), CreateMode::exclusive_with_attributes, mode);
        must(client.open(top, request));
        client.act_as(bob);
        CHECK(client.status(top, request) == Status::access);
    }
}

constexpr std::uint32_t read_data = 0x1;
constexpr std::uint32_t write_data = 0x2 | 0x4;
constexpr std::uint32_t names_group = 0x40;

struct User {
    std::uint32_t id;
    std::vector<std::uint32_t> groups;
};

/// RFC 8881 6.2.1, for a file of alice and her group.
std::uint32_t allowed_by(const std::vector<Ace>& aces, const User& user) {
    const auto is_member = [&](std::uint32_t group) { return std::ranges::count(user.groups, group) > 0; };
    const auto names = [&](const Ace& ace) {
        if (ace.who == "EVERYONE@") return true;
        if (ace.who.ends_with('@')) return ace.who == "OWNER@" ? user.id == alice : is_member(alice);
        const auto id = static_cast<std::uint32_t>(std::stoul(std::string(ace.who)));
        return (ace.flags & names_group) != 0 ? is_member(id) : user.id == id;
    };
    std::uint32_t allowed = 0;
    std::uint32_t decided = 0;
    for (const Ace& ace : aces) {
        if (!names(ace)) continue;
        if (ace.type == Ace::Type::allow) allowed |= ace.access_mask & ~decided;
        decided |= ace.access_mask;
    }
    return allowed & (read_data | write_data);
}

TEST_CASE("a stored ACL never allows more than was asked, and reads back as the kernel enforces it", "[.root]") {
    SEEDED_RANDOM(random);
    NfsServer server;
    NfsClient client(server);
    client.act_as(alice);
    const Handle file = must(client.open(client.find(), creating(client.open_request("file")))).file;
    const std::vector<User> users{{alice, {alice}}, {alice, {7}},       {bob, {bob}},  {bob, {alice}},
                                  {1003, {7}},      {1003, {alice, 7}}, {1003, {1003}}};
    const std::vector<Ace> subjects{{.who = "OWNER@"}, {.who = "GROUP@"}, {.who = "EVERYONE@"},
                                    {.who = "1001"},   {.who = "1002"},   {.flags = names_group, .who = "7"}};

    for (int round = 0; round < 300; ++round) {
        std::vector<Ace> asked;
        for (std::size_t count = 1 + random() % 5; count > 0; --count) {
            Ace& ace = asked.emplace_back(subjects[random() % subjects.size()]);
            ace.type = random() % 2 == 0 ? Ace::Type::allow : Ace::Type::deny;
            ace.access_mask = std::array{read_data, write_data, read_data | write_data}[random() % 3];
        }
        client.act_as(alice);
        must(client.call(file, SetAttr{{}, Values({Attribute::acl}, asked)}));
        const bool mode_changed = random() % 4 == 0;
        if (mode_changed) must(client.call(file, SetAttr{{}, mode_value(random() & 0666U)}));
        const std::string stored(text_of(must(client.call(file, GetAttr{{Attribute::acl}})).values));
        const auto shown = xdr::decode<std::vector<Ace>>(bytes_of(stored)).value();

        for (const User& user : users) {
            CAPTURE(round, user.id, user.groups);
            client.session.channel().act_as(user.id, user.groups.front(), user.groups);
            const std::uint32_t granted =
                must(client.call(file, Access{access_bit::read | access_bit::modify})).granted;
            const std::uint32_t enforced = ((granted & access_bit::read) != 0 ? read_data : 0) |
                                           ((granted & access_bit::modify) != 0 ? write_data : 0);
            if (!mode_changed) REQUIRE((enforced & ~allowed_by(asked, user)) == 0);
            REQUIRE(enforced == allowed_by(shown, user));
        }
    }
}

TEST_CASE("an inheritable ACE reaches new files, in spite of the umask", "[.root]") {
    constexpr std::uint32_t inherit = 0x3;
    constexpr std::uint32_t everything = read_data | write_data | 0x20;
    NfsServer server;
    NfsClient client(server);
    const Handle top = client.find();
    const Values masked({Attribute::mode_umask}, 0666U, 0077U);
    must(client.open(top, creating(client.open_request("before"), {}, masked)));
    CHECK((server.stat_of("before").st_mode & ALLPERMS) == 0600);

    const std::vector<Ace> aces{{Ace::Type::allow, inherit, everything, "OWNER@"},
                                {Ace::Type::allow, inherit, everything, "1002"}};
    must(client.call(top, SetAttr{{}, Values({Attribute::acl}, aces)}));
    const Handle file = must(client.open(top, creating(client.open_request("after"), {}, masked))).file;
    client.act_as(bob);
    CHECK(client.write(file, anonymous_stateid, "x") == Status::ok);
    client.act_as(alice);
    CHECK(status_of(client.read(file)) == Status::access);
}

}  // namespace
}  // namespace sluice::nfs4::protocol_test
