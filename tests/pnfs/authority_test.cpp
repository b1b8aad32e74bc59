#include <fmt/core.h>

#include "pnfs/control/client.h"
#include "tests/pnfs/cluster_test.h"

namespace sluice::test::cluster_test {
namespace {

void expect_fenced(LayoutClient& client, const HeldLayout& layout) {
    for (std::size_t index = 0; index < layout.targets.size(); ++index) {
        const Status status = status_of(client.write(layout.targets[index], index * unit, "intruder"));
        CHECK((status == Status::access || status == Status::stale));
        CHECK_FALSE(client.read(layout.targets[index], index * unit, 1));
    }
}

TEST_CASE("a layout that has ended is refused by every data server, whether or not it was used there") {
    const std::string ending = GENERATE("returned", "evicted", "server crash", "read-only export", "mode change");
    const bool used = GENERATE(true, false);
    Cluster cluster(used ? "striped" : "mirrored", 2);
    INFO(ending << ", " << cluster.layout);
    LayoutClient client(cluster.mds);
    const Opened file = client.open("file");
    const HeldLayout layout = client.layout(file);
    const std::string content = used ? text(2 * unit) : "";
    must(client.write(layout, 0, content));

    if (ending == "returned") client.give_back(file, layout);
    if (ending == "evicted") cluster.mds.command(Procedure::evict, "127.0.0.1");
    if (ending == "server crash") cluster.crash_metadata_server();
    if (ending == "read-only export") {
        cluster.export_rules = "read_only = true\n";
        cluster.reconfigure();
    }
    if (ending == "mode change") {
        LayoutClient owner(cluster.mds, "owner");
        must(owner.session().send(0, file.file, SetAttr{{}, Values{{Attribute::mode}, std::uint32_t{0400}}}));
        std::ignore = owner.session().poll({});
        REQUIRE(eventually([&] { return !client.session().poll({}) && client.recalls > 0; }));
    }
    if (ending == "read-only export" || ending == "mode change") {
        REQUIRE(eventually([&] {
            must(client.session().call(PutRootFh{}));
            return cluster.mds.command(Procedure::clients).find(R"("layouts":1)") == std::string::npos;
        }));
    }
    // Looking at the file finishes what the housekeeper would do a moment later.
    if (ending != "evicted") std::ignore = cluster.holders("file");
    expect_fenced(client, layout);
}

TEST_CASE("a read layout that has been given back reads nothing after a change of mode") {
    Cluster cluster(GENERATE("striped", "mirrored"), 2);
    LayoutClient owner(cluster.mds, "owner");
    LayoutClient reader(cluster.mds, "reader");
    owner.put("file", text(2 * unit));
    const Opened file = reader.open("file");
    const HeldLayout layout = reader.layout(file, IoMode::read);
    if (GENERATE(true, false)) must(reader.read(layout));
    reader.give_back(file, layout);
    reader.close(file);
    must(owner.session().call(file.file, SetAttr{{}, Values{{Attribute::mode}, std::uint32_t{0600}}}));
    expect_fenced(reader, layout);
}

TEST_CASE("a client that ignores a recall is fenced after a lease, and the others keep their layouts") {
    Cluster cluster("striped", 2, [](Cluster& unstarted) { unstarted.mds.lease_seconds = 1; });
    LayoutClient stubborn(cluster.mds, "stubborn");
    LayoutClient rival(cluster.mds, "rival");
    stubborn.recall_answer = Status::ok;
    const HeldLayout kept = stubborn.layout(stubborn.open("file"));
    must(stubborn.write(kept, 0, text(2 * unit)));
    const Opened file = rival.open("file");
    const HeldLayout own = rival.layout(file);

    const Values empty{{Attribute::size}, std::uint64_t{0}};
    std::optional<client::Session::Completion> truncated;
    REQUIRE(eventually([&] {
        must(stubborn.session().call(PutRootFh{}));
        if (rival.session().outstanding() == 0) must(rival.session().send(0, file.file, SetAttr{file.stateid, empty}));
        truncated = rival.session().poll({});
        return truncated && truncated->results.status() != Status::delay;
    }));
    CHECK(truncated->results.status() == Status::ok);
    CHECK(stubborn.recalls >= 1);
    const LayoutCommit late{0, to_the_end, false, kept.stateid, unit, {}, kept.type};
    CHECK(stubborn.session().run(file.file, late).status() == Status::badlayout);
    expect_fenced(stubborn, kept);
    must(rival.write(own, 0, "mine"));
    CHECK(must(rival.read(own)) == Data{"mine", true});

    // A data server that has lost its metadata server for a lease stops serving.
    cluster.mds.kill();
    CHECK(eventually([&] { return status_of(rival.write(own, 0, "late")) == Status::access; }));
}

TEST_CASE("a client that asks for a layout while it owes one is recalled again, and served if it stays stuck") {
    Cluster cluster("striped", 2);
    LayoutClient holder(cluster.mds, "holder");
    LayoutClient rival(cluster.mds, "rival");
    holder.recall_answer = Status::ok;
    const Opened file = holder.open("file");
    const HeldLayout recalled = holder.layout(file);
    const Values mode{{Attribute::mode}, std::uint32_t{0600}};
    const SetAttr change_mode{{}, mode};
    must(rival.session().send(0, file.file, change_mode));
    std::ignore = rival.session().poll({});
    REQUIRE(eventually([&] { return !holder.session().poll({}) && holder.recalls > 0; }));
    CHECK(
        eventually([&] { return status_of(holder.get_layout(file)) == Status::recallconflict && holder.recalls > 5; }));
    LayoutClient::Result<HeldLayout> second = fail(Status::recallconflict);
    REQUIRE(eventually([&] { return (second = holder.get_layout(file)).has_value(); }));

    INFO("the return of the first is accepted, and leaves the second");
    const LayoutReturn late{
        .type = recalled.type, .mode = IoMode::any, .length = to_the_end, .stateid = recalled.stateid};
    CHECK(must(holder.session().call(file.file, late)).has_value());
    CHECK(status_of(holder.write(second->targets[1], unit, "still mine")) == Status::ok);

    INFO("the second is recalled in turn");
    holder.recall_answer = Status::nomatching_layout;
    REQUIRE(eventually([&] {
        std::ignore = holder.session().poll({});
        return rival.session().poll({}).has_value();
    }));
    CHECK(patiently([&] {
              std::ignore = holder.session().poll({});
              return rival.session().run(file.file, change_mode).status();
          }) == Status::ok);
    expect_fenced(holder, *second);
}

TEST_CASE("a data server refuses a changed handle, a write by a read layout, and a call without the key") {
    Cluster cluster("striped", 1);
    LayoutClient client(cluster.mds);
    client.put("file", "content");
    const HeldLayout layout = client.layout(client.open("file"), IoMode::read);
    CHECK(must(client.read(layout)).bytes == "content");
    CHECK(status_of(client.write(layout, 0, "x")) == Status::access);
    for (std::size_t index = 0; index < layout.targets[0].handle.bytes.size(); ++index) {
        HeldLayout::Target forged = layout.targets[0];
        forged.handle.bytes[index] ^= std::byte{1};
        CHECK(status_of(client.read(forged, 0, 1)) == Status::badhandle);
    }

    const std::chrono::seconds timeout(10);
    const auto right_key = pnfs::ClusterKey::load(cluster.key_file());
    cluster.write_key('w');
    const auto wrong_key = pnfs::ClusterKey::load(cluster.key_file());
    pnfs::control::Client stranger(cluster["ds0"].address(), wrong_key);
    CHECK(status_of(stranger.call(pnfs::control::Hello{}, timeout)) == Status::wrong_cred);
    CHECK(status_of(stranger.call(pnfs::control::Remove{}, timeout)) == Status::wrong_cred);
    CHECK(status_of(pnfs::control::Client(cluster.mds.address(), wrong_key).call(pnfs::control::Admit{}, timeout)) ==
          Status::wrong_cred);

    // Even with the key, a call counts once.
    pnfs::control::Client member(cluster["ds0"].address(), right_key);
    const pnfs::control::BootId boot = must(member.call(pnfs::control::Hello{}, timeout)).boot;
    const auto order = [&](std::uint64_t serial) {
        return pnfs::control::Order{boot, pnfs::Incarnation{1}, pnfs::Serial{serial}};
    };
    const std::string address = cluster.mds.address().to_string();
    must(member.call(pnfs::control::Hello{order(1), 1, address, 90}, timeout));
    const pnfs::control::Settle truncate{.order = order(2), .cut = 0};
    must(member.call(truncate, timeout));
    CHECK(status_of(member.call(truncate, timeout)) == Status::old_stateid);
    // Writes may pass each other, but not one that has given up on them.
    const auto write = [&](std::uint64_t serial, std::uint64_t floor) {
        return status_of(
            member.call(pnfs::control::Write{.order = order(serial), .floor = pnfs::Serial{floor}}, timeout));
    };
    CHECK(write(6, 3) == Status::ok);
    CHECK(write(5, 3) == Status::ok);
    CHECK(write(5, 3) == Status::old_stateid);
    CHECK(write(8, 7) == Status::ok);
    CHECK(write(4, 3) == Status::old_stateid);

    files::permissions(cluster.key_file(), files::perms::others_read, files::perm_options::add);
    CHECK_THROWS_WITH(pnfs::ClusterKey::load(cluster.key_file()), Catch::Contains("other users"));
}

TEST_CASE("one daemon can be the metadata server and a data server") {
    Cluster cluster("striped", 1, [](Cluster& unstarted) {
        unstarted.names["self"] = &unstarted.mds;
        unstarted.describe();
        files::create_directory(unstarted.mds.path("store"));
        unstarted.mds.sections += fmt::format("[store]\npath = {}\n", unstarted.mds.path("store"));
    });
    LayoutClient client(cluster.mds);
    client.put("file", text(4 * unit));
    CHECK(cluster.object_count("self") == 1);
    CHECK(must(client.get("file")) == text(4 * unit));
    CHECK(must(client.read(client.open("file"))).bytes == text(4 * unit));
}

// What another vendor's flexible file metadata server relies on (RFC 8435 2.2).
TEST_CASE("a plain export serves as a loosely coupled data server", "[.][root]") {
    NfsServer server;
    constexpr std::uint32_t writer = 4001;
    constexpr std::uint32_t readers = 4002;
    const auto own = [&](NfsClient& manager, const Handle& file, std::string_view user, std::string_view group) {
        const Values owners{
            {Attribute::mode, Attribute::owner, Attribute::owner_group}, std::uint32_t{0640}, user, group};
        must(manager.call(file, SetAttr{{}, owners}));
    };
    Handle file;
    {
        NfsClient manager(server, {}, 1);
        Open create = manager.open_request("object");
        create.create = CreateHow{CreateMode::guarded};
        const Opened created = must(manager.open(manager.find(), create));
        file = created.file;
        REQUIRE(manager.close(created) == Status::ok);
        own(manager, file, "4001", "4002");
        must(manager.session.close());
    }
    server.restart();

    NfsClient client(server, {.exchange_flags = exchange_flag::data_server}, 1);
    CHECK((client.session.server_flags() & exchange_flag::data_server) != 0);
    client.act_as(writer);
    CHECK(client.write(file, anonymous_stateid, "striped elsewhere") == Status::ok);
    must(client.call(file, Commit{}));
    client.act_as(readers);
    CHECK(must(client.read(file)) == "striped elsewhere");
    CHECK(client.write(file, anonymous_stateid, "no") == Status::access);

    NfsClient manager(server, {}, 1);
    must(manager.call(file, SetAttr{{}, Values{{Attribute::size}, std::uint64_t{7}}}));
    CHECK(manager.attribute<std::uint64_t>(file, Attribute::size) == 7);
    own(manager, file, "4003", "4004");
    CHECK(status_of(client.read(file)) == Status::access);
    client.act_as(writer);
    CHECK(client.write(file, anonymous_stateid, "fenced") == Status::access);
    must(manager.call(manager.find(), Remove{"object"}));
    CHECK(client.write(file, anonymous_stateid, "gone") == Status::stale);
}

}  // namespace
}  // namespace sluice::test::cluster_test
