#include <csignal>

#include "tests/pnfs/cluster_test.h"

namespace sluice::test::cluster_test {
namespace {

bool mirrors_hold(const Cluster& cluster, const std::string& file, const std::string& content, std::size_t copies = 2) {
    const Names current = cluster.holders(file, "current");
    return current.size() == copies && std::ranges::all_of(current, [&](const std::string& name) {
               return read_file(cluster.object_of(file, name)) == content;
           });
}

/// Keeps the client answering recalls meanwhile.
bool drains(const Cluster& cluster, LayoutClient& client, const std::string& name) {
    return eventually([&] {
        must(client.session().call(PutRootFh{}));
        return cluster.data_server(name, "drain") == "drained";
    });
}

TEST_CASE("a stale mirror is never read, even after a crash, and is repaired when its server returns") {
    Cluster cluster("mirrored", 2);
    LayoutClient client(cluster.mds);
    client.put("file", text(3 * unit));
    const Opened file = client.open("file");
    const HeldLayout before = client.layout(file);
    cluster["ds0"].kill();
    const std::string fresh = text(3 * unit, 2);
    if (GENERATE(true, false)) {
        client.give_back(file, before, {{before.at(cluster["ds0"]).device, Status::nxio, Op::write}});
        client.put("file", fresh);
    } else {
        client.give_back(file, before);
        REQUIRE(patiently([&] { return status_of(client.write(file, 0, fresh)); }) == Status::ok);
    }
    CHECK(cluster.holders("file", "stale") == Names{"ds0"});
    CHECK(cluster.data_server("ds0", "files_to_repair") == "1");

    // With only the stale mirror up there is nothing to read.
    cluster["ds1"].kill();
    REQUIRE(cluster["ds0"].start());
    cluster.crash_metadata_server();
    client.reconnect();
    const Opened again = client.open("file");
    CHECK(status_of(client.get_layout(again, IoMode::read)) == Status::layoutunavailable);
    CHECK(status_of(client.read(again)) == Status::delay);
    CHECK_FALSE(client.read(before.at(cluster["ds0"]), 0, unit));

    cluster.revive("ds1");
    REQUIRE(eventually([&] { return cluster.is_whole(); }));
    CHECK(mirrors_hold(cluster, "file", fresh));
    cluster["ds1"].kill();
    CHECK(must(client.read(again)).bytes == fresh);
    REQUIRE(eventually([&] { return cluster.data_server("ds1", "state") == "down"; }));
    CHECK(must(client.get("file")) == fresh);
}

TEST_CASE("when both mirrors die at once, either is enough afterwards") {
    Cluster cluster("mirrored", 2);
    LayoutClient client(cluster.mds);
    client.put("file", "acknowledged");
    const Opened file = client.open("file");
    const HeldLayout layout = client.layout(file);
    cluster["ds0"].kill();
    cluster["ds1"].kill();
    client.give_back(file, layout, {{layout.at(cluster["ds0"]).device, Status::nxio, Op::write}});
    REQUIRE(cluster["ds0"].start());
    REQUIRE(patiently([&] { return status_of(client.read(file)); }) == Status::ok);
    CHECK(must(client.read(file)).bytes == "acknowledged");
}

TEST_CASE("a mirror that was down but missed no write stays current") {
    Cluster cluster("mirrored", 2);
    LayoutClient client(cluster.mds);
    client.put("file", "unchanged");
    const Opened file = client.open("file");
    const HeldLayout layout = client.layout(file, IoMode::read);
    cluster["ds0"].kill();
    client.give_back(file, layout, {{layout.at(cluster["ds0"]).device, Status::nxio, Op::illegal}});
    CHECK(must(client.read(file)).bytes == "unchanged");
    CHECK(cluster.holders("file", "current").size() == 2);
}

TEST_CASE("only an error that comes again under the next layout sends a client to the metadata server") {
    Cluster cluster("mirrored", 2);
    LayoutClient client(cluster.mds);
    client.put("file", "content");
    const Opened file = client.open("file");
    for (int attempt = 0; attempt < 2; ++attempt) {
        const HeldLayout layout = must(client.get_layout(file, IoMode::read));
        const nfs4::DeviceError error{layout.at(cluster["ds0"]).device, Status::serverfault, Op::read};
        client.give_back(file, layout, {error, error});
    }
    CHECK(status_of(client.get_layout(file, IoMode::read)) == Status::layoutunavailable);
    CHECK(must(client.read(file)).bytes == "content");
}

// Hidden, because it has to sit out the heartbeat's time-out.
TEST_CASE("writing goes on past a mirror that has gone silent", "[.][slow]") {
    Cluster cluster("mirrored", 2);
    LayoutClient client(cluster.mds);
    client.put("file", "before");
    const Opened file = client.open("file");
    ::kill(cluster["ds0"].pid(), SIGSTOP);
    CHECK(patiently([&] { return status_of(client.write(file, 0, "first")); }) == Status::ok);
    client.put("file", "second write");
    ::kill(cluster["ds0"].pid(), SIGCONT);
    CHECK(eventually([&] { return cluster.is_whole() && mirrors_hold(cluster, "file", "second write"); }));
}

TEST_CASE("mirrors that a crash in mid-write left different are made equal") {
    const bool client_dies = GENERATE(true, false);
    Cluster cluster("mirrored", 3, [](Cluster& unstarted) {
        unstarted.export_rules = "mirrors = 3\n";
        unstarted.describe();
    });
    LayoutClient client(cluster.mds);
    client.put("file", text(3 * unit));
    const HeldLayout layout = client.layout(client.open("file"));
    must(client.write(layout.targets[0], unit, "only here"));
    must(client.write(layout.targets[2], 3 * unit, "only there"));
    client_dies ? void(cluster.mds.command(Procedure::evict, "127.0.0.1")) : cluster.crash_metadata_server();

    client.reconnect();
    const std::string first_seen = must(client.get("file"));
    CHECK(eventually([&] {
        return cluster.is_whole() && mirrors_hold(cluster, "file", read_file(cluster.object_of("file", "ds0")), 3);
    }));
    CHECK(must(client.get("file")) == first_seen);
    CHECK(first_seen.substr(0, unit) == text(unit));
}

TEST_CASE("a mirror that has lost its object is rebuilt, holes and all") {
    Cluster cluster("mirrored", 2);
    LayoutClient client(cluster.mds);
    const Opened file = client.open("file");
    constexpr std::uint64_t far = 1ULL << 36U;
    must(client.write(file, 0, "near"));
    must(client.write(file, far, "far"));
    const std::string object = cluster.object_of("file", "ds0");
    cluster["ds0"].kill();
    files::remove(object);
    REQUIRE(cluster["ds0"].start());

    const HeldLayout layout = client.layout(file, IoMode::read);
    const HeldLayout::Target& damaged = layout.at(cluster["ds0"]);
    REQUIRE(status_of(client.read(damaged, 0, 4)) == Status::io);
    must(client.session().call(file.file, LayoutStats{.stateid = layout.stateid, .type = layout.type}));
    must(client.session().call(file.file, LayoutError{0, 4, layout.stateid, {{damaged.device, Status::io, Op::read}}}));
    REQUIRE(eventually([&] { return client.size(file) > 0 && cluster.is_whole(); }));
    CHECK(std::stoul(cluster.data_server("ds0", "bytes_repaired")) <= 2 * mebibyte);
    cluster["ds1"].kill();
    CHECK(must(client.read(file, 0, 5)).bytes == "near" + zeros(1));
    CHECK(must(client.read(file, far - 1, 9)) == Data{zeros(1) + "far", true});
}

TEST_CASE("a drain empties a data server while its files are written, across a crash") {
    const auto [layout, spare] =
        GENERATE(table<const char*, bool>({{"striped", false}, {"striped", true}, {"mirrored", false}}));
    Cluster cluster(layout, 3);
    INFO(cluster.layout << (spare ? " with a new server" : "") << ", seed " << Catch::rngSeed());
    std::mt19937_64 random(Catch::rngSeed());
    LayoutClient client(cluster.mds);
    std::vector<std::string> models;
    for (std::size_t index = 0; index < 12; ++index) {
        client.put(std::to_string(index), models.emplace_back(text(index < 3 ? 10 : 60 * unit + index, random())));
    }
    if (spare) cluster.add_data_server();
    cluster.reconfigure();

    const auto write_until = [&](const std::function<bool()>& done) {
        return eventually([&] {
            const std::size_t index = random() % models.size();
            const Opened file = client.open(std::to_string(index));
            const std::size_t offset = random() % models[index].size();
            const std::string data = text(random() % (3 * unit) + 1, random());
            const auto held = random() % 2 == 0 ? client.get_layout(file) : fail(Status::layoutunavailable);
            const bool written = held && client.write(*held, offset, data);
            if (held) client.give_back(file, *held);
            if (!written) REQUIRE(patiently([&] { return status_of(client.write(file, offset, data)); }) == Status::ok);
            models[index].replace(offset, data.size(), data);
            return done();
        });
    };
    cluster.mds.command(Procedure::drain, "ds0");
    REQUIRE(write_until([&] { return cluster.data_server("ds0", "bytes_drained") != "0"; }));
    cluster.crash_metadata_server();
    client.reconnect();
    REQUIRE(write_until([&] { return cluster.data_server("ds0", "drain") == "drained"; }));

    CHECK(cluster.object_count("ds0") == 0);
    cluster["ds0"].kill();
    cluster.names.erase("ds0");
    cluster.reconfigure();
    for (std::size_t index = 0; index < models.size(); ++index) {
        const std::string name = std::to_string(index);
        CHECK(must(client.get(name)) == models[index]);
        if (cluster.layout == "mirrored") CHECK(eventually([&] { return mirrors_hold(cluster, name, models[index]); }));
        client.remove(name);
    }
    cluster.mds.command(Procedure::evict, "127.0.0.1");
    CHECK(eventually([&] { return cluster.object_count() == 0; }));
}

TEST_CASE("a data server that is gone for good is replaced by draining it") {
    Cluster cluster("mirrored", 2);
    LayoutClient client(cluster.mds);
    client.put("file", text(3 * unit));
    client.put("unlinked", "still open");
    const Opened unlinked = client.open("unlinked");
    client.remove("unlinked");
    cluster["ds0"].kill();
    CHECK_THROWS_WITH(cluster.mds.command(Procedure::drain, "ds0"), Catch::Contains("needs 2 data servers"));
    CHECK_THROWS_WITH(cluster.mds.command(Procedure::drain, "ds9"), Catch::Contains("there is no"));

    cluster.add_data_server();
    cluster.reconfigure();
    cluster.mds.command(Procedure::drain, "ds0");
    REQUIRE(drains(cluster, client, "ds0"));
    CHECK(mirrors_hold(cluster, "file", text(3 * unit)));
    cluster["ds1"].kill();
    CHECK(must(client.read(unlinked)).bytes == "still open");
}

}  // namespace
}  // namespace sluice::test::cluster_test
