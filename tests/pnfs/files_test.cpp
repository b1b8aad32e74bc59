#include <sys/xattr.h>
#include <unistd.h>

#include <thread>

#include "pnfs/metadata/journal.h"
#include "tests/pnfs/cluster_test.h"

namespace sluice::test::cluster_test {
namespace {

constexpr const char* record_name = "user.sluice.record";

std::string record_of(const std::string& path) {
    std::string record(4096, '\0');
    const ssize_t size = ::getxattr(path.c_str(), record_name, record.data(), record.size());
    REQUIRE(size > 0);
    return record.substr(0, size);
}

/// As `cp -a` would make it.
void plant(const std::string& path, const std::string& record) {
    write_file(path, "");
    REQUIRE(::setxattr(path.c_str(), record_name, record.data(), record.size(), 0) == 0);
}

std::int64_t modified(LayoutClient& client, const Opened& file) {
    const auto time = client.attribute<Time>(file, Attribute::time_modify);
    return time.seconds * std::nano::den + time.nanoseconds;
}

std::int64_t now() {
    return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

TEST_CASE("any mix of writes and truncates reads back like a local file, by layout and without") {
    Cluster cluster(GENERATE("striped", "mirrored"), 3);
    INFO(cluster.layout << ", seed " << Catch::rngSeed());
    std::mt19937_64 random(Catch::rngSeed());
    LayoutClient writer(cluster.mds, "writer");
    LayoutClient reader(cluster.mds, "reader");
    const Opened file = writer.open("file");
    const Opened seen = reader.open("file");
    HeldLayout writing = writer.layout(file);
    HeldLayout reading = reader.layout(seen, IoMode::read);
    std::string model;

    for (int step = 0; step < 250; ++step) {
        INFO("step " << step);
        const std::size_t offset = random() % (8 * unit);
        const std::string data = text(1 + random() % (2 * unit), random());
        const auto action = random() % 10;
        if (action < 3) {
            action == 0 ? void(must(writer.write(file, offset, data))) : must(writer.write(writing, offset, data));
            model.resize(std::max(model.size(), offset + data.size()));
            model.replace(offset, data.size(), data);
        } else if (action == 3) {
            reader.give_back(seen, reading);
            REQUIRE(writer.resize(file, offset) == Status::ok);
            model.resize(offset);
            reading = reader.layout(seen, IoMode::read);
        } else if (action == 4) {
            writer.give_back(file, writing);
            writing = writer.layout(file);
        } else if (action == 5) {
            REQUIRE(reader.size(seen) == model.size());
        } else {
            const Data got = must(action == 6   ? reader.read(seen, offset, data.size())
                                  : action == 7 ? writer.read(writing, offset, data.size())
                                                : reader.read(reading, offset, data.size()));
            REQUIRE(got.bytes == model.substr(std::min(offset, model.size()), data.size()));
            if (offset + data.size() != model.size()) REQUIRE(got.eof == (offset + data.size() > model.size()));
        }
    }
}

TEST_CASE("a stripe that ends in a hole gives zeros up to the size, before any LAYOUTCOMMIT") {
    Cluster cluster("striped", 3);
    LayoutClient client(cluster.mds);
    const Opened file = client.open("file");
    const HeldLayout layout = client.layout(file);
    must(client.write(layout, 0, "head"));
    CHECK(must(client.read(layout.targets[0], 0, unit)) == Data{"head", true});

    must(client.write(layout, 2 * unit + 1, "tail"));
    CHECK(must(client.read(layout.targets[0], 0, unit)) == Data{"head" + zeros(unit - 4), false});
    CHECK(must(client.read(layout.targets[1], unit, unit)) == Data{zeros(unit), false});
    CHECK(must(client.read(layout.targets[2], 2 * unit, unit)) == Data{zeros(1) + "tail", true});
    CHECK(must(client.read(layout.targets[0], 3 * unit, unit)) == Data{"", true});
    CHECK(status_of(client.write(layout.targets[1], 0, "astray")) == Status::pnfs_io_hole);
    CHECK(cluster.object_count() == 2);

    SECTION("and a LAYOUTCOMMIT does not undo a truncate") {
        REQUIRE(client.resize(file, 2) == Status::ok);
        must(client.session().call(file.file,
                                   LayoutCommit{0, to_the_end, false, layout.stateid, 2 * unit + 4, {}, layout.type}));
        CHECK(client.size(file) == 2);
    }
}

TEST_CASE("set-id bits go with a user's write and stay with root's, whoever wrote before", "[.][root]") {
    Cluster cluster("striped", 2);
    LayoutClient client(cluster.mds);
    const Opened file = client.open("program");
    const auto write_as = [&](uid_t user) {
        REQUIRE(::chmod(cluster.exported("program").c_str(), 06777) == 0);
        client.session().channel().act_as(user, user);
        CHECK(status_of(client.get_layout(file)) == Status::layoutunavailable);
        must(client.write(file, 0, text(3 * unit)));
        CHECK(client.resize(file, unit) == Status::ok);
        return client.attribute<mode_t>(file, nfs4::Attribute::mode);
    };
    CHECK(write_as(1001) == 0777);
    CHECK(write_as(0) == 06777);
    CHECK(write_as(1001) == 0777);

    // Without group execute, set-gid goes only for a writer outside the group.
    REQUIRE(::chown(cluster.exported("program").c_str(), 0, 1001) == 0);
    REQUIRE(::chmod(cluster.exported("program").c_str(), 02666) == 0);
    for (const auto& [user, mode] : {std::pair<uid_t, mode_t>{1001, 02666}, {0, 02666}, {1002, 0666}}) {
        client.session().channel().act_as(user, user);
        must(client.write(file, 0, "x"));
        CHECK(client.attribute<mode_t>(file, nfs4::Attribute::mode) == mode);
    }
}

TEST_CASE("what was written under a layout shows after its export has been removed and added again") {
    Cluster cluster(GENERATE("striped", "mirrored"), 2);
    LayoutClient client(cluster.mds);
    must(client.write(client.layout(client.open("file")), 0, text(2 * unit)));
    cluster.mds.sections.replace(cluster.mds.sections.find("export.data"), 11, "export.gone");
    cluster.mds.reload();
    cluster.reconfigure();
    LayoutClient later(cluster.mds, "later");
    CHECK(later.size(later.open("file")) == 2 * unit);
    CHECK(must(later.get("file")) == text(2 * unit));
}

TEST_CASE("a file can be written and cut when its user has left no room for attributes") {
    Cluster cluster("striped", 3);
    LayoutClient client(cluster.mds);
    const Opened file = client.open("file");
    const std::string path = cluster.exported("file");
    // On ext4 this takes the last four bytes. Some file systems have no such limit.
    for (std::size_t size = 4096; size > 0; size -= 4) {
        if (::setxattr(path.c_str(), "user.filler", zeros(size).data(), size, 0) == 0) break;
    }
    must(client.write(file, 0, text(3 * unit)));
    CHECK(client.resize(file, 1) == Status::ok);
    CHECK(client.size(file) == 1);
}

TEST_CASE("a writer that has reached every store goes on without the metadata server") {
    Cluster cluster("striped", 3);
    LayoutClient client(cluster.mds);
    const HeldLayout layout = client.layout(client.open("file"));
    must(client.write(layout, 0, text(4 * unit)));
    cluster.mds.kill();
    CHECK(client.write(layout, 0, text(30 * unit)));
}

TEST_CASE("a write that depends on a store which is briefly away waits for it, and is not refused") {
    Cluster cluster("striped", 2);
    LayoutClient client(cluster.mds);
    client.recall_answer = Status::ok;
    const HeldLayout layout = client.layout(client.open("file"));
    // The first store has been told the file's size, so it must be fenced before the second takes a write.
    const std::string first = cluster.holders("file").front();
    cluster.lose(first);
    Status written = Status::io;
    {
        const std::jthread writer([&] { written = status_of(client.write(layout.targets[1], unit, "second")); });
        REQUIRE(eventually([&] { return !client.session().poll({}) && client.recalls > 0; }));
        cluster.revive(first);
    }
    CHECK(written == Status::ok);
}

TEST_CASE("attributes move with each write and with nothing else, and a quiet file's need no data server") {
    Cluster cluster(GENERATE("striped", "mirrored"), 2);
    LayoutClient client(cluster.mds);
    const Opened file = client.open("file");
    HeldLayout layout = client.layout(file);
    std::uint64_t change = client.change(file);
    for (int round = 0; round < 20; ++round) {
        must(client.write(layout, 0, text(2 * unit, round + 1)));
        REQUIRE(client.change(file) > std::exchange(change, client.change(file)));
    }
    const Values long_ago{{Attribute::time_modify_set}, true, Time{1000, 0}};
    must(client.write(layout, 0, "last"));
    must(client.session().call(file.file, SetAttr{{}, long_ago}));
    change = client.change(file);

    must(client.session().call(file.file,
                               LayoutCommit{0, to_the_end, false, layout.stateid, 2 * unit - 1, {}, layout.type}));
    client.give_back(file, layout);
    layout = client.layout(file);
    must(client.read(layout));
    client.give_back(file, layout);
    CHECK(client.change(file) == change);

    cluster["ds0"].kill();
    cluster["ds1"].kill();
    CHECK(client.change(file) == change);
    CHECK(modified(client, file) == 1000 * std::nano::den);
    CHECK(client.size(file) == 2 * unit);
    CHECK(client.attribute<std::uint64_t>(file, Attribute::space_used) >= 2 * unit);
}

TEST_CASE("size and mtime are right after stable writes and a crash") {
    const std::string victim = GENERATE("client", "data servers", "metadata server", "all servers");
    const bool is_new = GENERATE(true, false);
    const std::string kind = GENERATE("striped", "mirrored");
    Cluster cluster(kind, 2);
    INFO(kind << ", " << victim << (is_new ? ", new file" : ", old file"));
    LayoutClient client(cluster.mds);
    if (!is_new) client.put("file", "old");
    const HeldLayout layout = client.layout(client.open("file"));
    const std::int64_t before = now();
    must(client.write(layout, 0, text(3 * unit + 5)));

    if (victim == "client") cluster.mds.command(Procedure::evict, "127.0.0.1");
    if (victim == "data servers" || victim == "all servers") {
        for (const auto& [name, daemon] : cluster.names) daemon->kill();
        for (const auto& [name, daemon] : cluster.names) REQUIRE(daemon->start());
    }
    if (victim == "metadata server" || victim == "all servers") cluster.crash_metadata_server();
    client.reconnect();
    const Opened file{must(client.session().call(client.root(), Lookup{"file"}, GetFh{}))};
    REQUIRE(patiently([&] { return client.session().run(file.file, GetAttr{{Attribute::size}}).status(); }) ==
            Status::ok);
    CHECK(client.size(file) == 3 * unit + 5);
    // File systems stamp by a coarse clock.
    constexpr std::int64_t slack = 20'000'000;
    CHECK(modified(client, file) >= before - slack);
    CHECK(modified(client, file) <= now());
}

TEST_CASE("a missing or shortened stripe is an error, never zeros") {
    Cluster cluster("striped", 2);
    LayoutClient client(cluster.mds);
    client.put("file", text(2 * unit));
    const std::string object = cluster.object_of("file", "ds1");
    cluster["ds1"].kill();
    GENERATE(true, false) ? void(files::remove(object)) : files::resize_file(object, 1);
    REQUIRE(cluster["ds1"].start());

    const Opened file = client.open("file");
    CHECK(patiently([&] { return status_of(client.read(file)); }) == Status::io);
    CHECK(status_of(client.write(file, 0, text(2 * unit)).and_then([&](const WriteResult& first) {
              return client.write(file, first.count, "x");
          })) == Status::io);
    CHECK(status_of(client.get("file")) == Status::io);
}

TEST_CASE("a stripe that goes missing under its writer's layout is an error too") {
    Cluster cluster("striped", 1);
    LayoutClient client(cluster.mds);
    const Opened file = client.open("file");
    const std::string object = cluster.object_of("file", "ds0");
    must(client.write(client.layout(file), 0, text(unit)));
    // Nobody asks about the file, so this is the metadata server's own doing.
    REQUIRE(eventually([&] { return files::file_size(cluster.exported("file")) == unit; }));
    cluster["ds0"].kill();
    files::remove(object);
    cluster.revive("ds0");
    CHECK(status_of(client.read(file)) == Status::io);
}

TEST_CASE("an empty or wrong store is refused by identity") {
    Cluster cluster("striped", 2);
    LayoutClient client(cluster.mds);
    client.put("file", text(2 * unit));
    Daemon& server = cluster["ds0"];
    server.kill();
    files::rename(server.path("store"), server.path("unmounted"));
    files::create_directory(server.path("store"));
    CHECK_FALSE(server.start());
    CHECK_THAT(server.log(), Catch::Contains("holds no store"));

    // With its state gone too, it cannot know. The metadata server does.
    files::remove_all(server.path("state"));
    REQUIRE(server.start());
    const Opened file = client.open("file");
    CHECK(patiently([&] { return status_of(client.read(file)); }) == Status::io);
    CHECK(cluster.data_server("ds0", "state") == "refused");
    CHECK_FALSE(client.get("file"));

    server.kill();
    files::remove_all(server.path("store"));
    files::rename(server.path("unmounted"), server.path("store"));
    CHECK_FALSE(server.start());
    files::remove_all(server.path("state"));
    const std::string label = read_file(server.path("store/sluice-store"));
    write_file(server.path("store/sluice-store"), "format 2\n");
    CHECK_FALSE(server.start());
    CHECK_THAT(server.log(), Catch::Contains("it has format 2"));
    write_file(server.path("store/sluice-store"), label);
    cluster.revive("ds0");
    CHECK(must(client.get("file")) == text(2 * unit));
}

TEST_CASE("a copied or forged record reaches nothing, and a restored one can be adopted") {
    Cluster cluster("striped", 2);
    LayoutClient client(cluster.mds);
    client.put("file", text(2 * unit));
    std::string record = record_of(cluster.exported("file"));
    plant(cluster.exported("copy"), record);
    plant(cluster.exported("backup"), record);
    record[27] ^= 1;
    plant(cluster.exported("forgery"), record);

    for (const char* name : {"copy", "forgery"}) {
        const Opened file = client.open(name);
        CHECK(status_of(client.read(file)) == Status::io);
        CHECK(client.resize(file, 0) == Status::io);
        CHECK(status_of(client.get_layout(file)) == Status::layoutunavailable);
        client.close(file);
        client.remove(name);
    }
    CHECK_THAT(cluster.mds.command(Procedure::adopt, "/data"), Catch::Contains(R"("adopted":0)"));
    CHECK(must(client.get("file")) == text(2 * unit));

    files::remove(cluster.exported("file"));
    CHECK_THAT(cluster.mds.command(Procedure::adopt, "/data"), Catch::Contains(R"("adopted":1)"));
    CHECK(must(client.get("backup")) == text(2 * unit));
}

TEST_CASE("a restored file's stale mirror is repaired once it has been adopted") {
    Cluster cluster("mirrored", 2);
    LayoutClient client(cluster.mds);
    cluster.lose("ds1");
    const Opened file = client.open("file");
    must(client.write(file, 0, text(unit)));
    client.close(file);
    cluster.mds.kill();
    plant(cluster.exported("restored"), record_of(cluster.exported("file")));
    files::remove(cluster.exported("file"));
    REQUIRE(cluster.mds.start());
    cluster.revive("ds1");

    CHECK_THAT(cluster.mds.command(Procedure::adopt, "/data"), Catch::Contains(R"("adopted":1)"));
    CHECK(eventually([&] { return cluster.holders("restored", "current").size() == 2; }));
    CHECK(read_file(cluster.object_of("restored", "ds1")) == text(unit));
}

TEST_CASE("a copy is not adopted while its original cannot be read") {
    Cluster cluster("striped", 1, [](Cluster& unstarted) { unstarted.mds.takes_faults = true; });
    LayoutClient(cluster.mds).put("file", "the original's");
    const std::string record = record_of(cluster.exported("file"));
    plant(cluster.exported("copy"), record);
    const Fault fault(cluster.mds, "file", "unreadable");
    cluster.crash_metadata_server();
    CHECK_THROWS_WITH(cluster.mds.command(Procedure::adopt, "/data"), Catch::Contains("could not be read"));
    CHECK(record_of(cluster.exported("copy")) == record);
}

TEST_CASE("with a full state directory, removals go ahead up to a bound, and their objects go once there is room") {
    constexpr std::size_t bound = pnfs::metadata::Journal::max_queued;
    Cluster cluster("striped", 1, [](Cluster& unstarted) { unstarted.mds.takes_faults = true; });
    LayoutClient client(cluster.mds);
    for (std::size_t number = 0; number < 2 * bound; ++number) client.put(std::to_string(number), "bytes");
    const Opened kept = client.open("kept");

    std::optional<Fault> full(std::in_place, cluster.mds, "pnfs.db-wal", "full");
    CHECK(status_of(client.write(kept, 0, "bytes")) == Status::nospc);
    std::size_t removed = 0;
    Status status = Status::ok;
    while ((status = client.session().run(client.root(), Remove{std::to_string(removed)}).status()) == Status::ok) {
        // Objects are queued for removal in the background.
        if (++removed >= bound) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    CHECK(status == Status::nospc);
    CHECK(removed >= bound);

    full.reset();
    client.remove(std::to_string(removed));
    CHECK(eventually([&] { return cluster.object_count() == 2 * bound - removed - 1; }));
}

TEST_CASE("files outlive a new cluster key, and then the loss of the state directory") {
    Cluster cluster("striped", 2);
    LayoutClient client(cluster.mds);
    client.put("first", text(2 * unit));
    cluster.write_key('n');
    cluster.crash_metadata_server();
    CHECK_THAT(cluster.data_server("ds0", "problem"), Catch::Contains("key file differs"));
    for (const auto& [name, daemon] : cluster.names) {
        daemon->kill();
        cluster.revive(name);
    }
    client.reconnect();
    CHECK(must(client.get("first")) == text(2 * unit));

    client.put("second", text(2 * unit, 2));
    cluster.mds.kill();
    files::remove_all(cluster.mds.path("state"));
    REQUIRE(cluster.mds.start());
    client.reconnect();
    CHECK(must(client.get("second")) == text(2 * unit, 2));
}

TEST_CASE("each file keeps its placement, whatever is done to the configuration") {
    Cluster cluster("none", 0);
    LayoutClient client(cluster.mds);
    must(client.write(client.open("plain"), 0, "was here first"));
    cluster.add_data_server();
    cluster.add_data_server();
    cluster.layout = "striped";
    cluster.reconfigure();
    client.put("narrow", text(5 * unit));
    cluster.add_data_server();
    cluster.reconfigure();
    client.put("wide", text(5 * unit, 2));
    CHECK(cluster.holders("narrow", "current").size() == 2);
    CHECK(cluster.holders("wide", "current").size() == 3);

    cluster.names = {{"ds0", &cluster["ds1"]}, {"ds1", &cluster["ds0"]}, {"renamed", &cluster["ds2"]}};
    cluster.reconfigure();
    REQUIRE(eventually([&] { return cluster.is_whole(); }));
    CHECK(must(client.get("narrow")) == text(5 * unit));
    CHECK(must(client.get("wide")) == text(5 * unit, 2));

    cluster.layout = GENERATE("none", "mirrored");
    cluster.reconfigure();
    CHECK(must(client.read(client.open("wide"))).bytes == text(5 * unit, 2));
    CHECK(must(client.read(client.open("plain"))).bytes == "was here first");
    cluster.names.erase("renamed");
    cluster.reconfigure();
    CHECK(status_of(client.read(client.open("wide"))) == Status::io);
}

TEST_CASE("a file can grow after the data servers that it never used have gone") {
    Cluster cluster("striped", 3);
    LayoutClient client(cluster.mds);
    client.put("file", "small");
    for (const std::string& unused : cluster.holders("file", "empty")) cluster.names.erase(unused);
    cluster.reconfigure();
    client.put("file", text(4 * unit));
    CHECK(must(client.get("file")) == text(4 * unit));
}

TEST_CASE("256 data servers all take files, and a large file is striped over 64", "[.][slow]") {
    Cluster cluster("striped", 256);
    LayoutClient client(cluster.mds);
    client.put("large", text(200 * unit));
    CHECK(must(client.get("large")) == text(200 * unit));
    CHECK(cluster.holders("large", "current").size() == 64);
    for (int index = 0; index < 512; ++index) client.put(std::to_string(index), "small");
    for (const auto& [name, daemon] : cluster.names) CHECK(cluster.object_count(name) >= 1);
}

TEST_CASE("small files are spread evenly, and take one object each") {
    Cluster cluster("striped", 3);
    LayoutClient client(cluster.mds);
    for (int index = 0; index < 30; ++index) client.put(std::to_string(index), "small");
    CHECK(cluster.object_count() == 30);
    for (const auto& [name, daemon] : cluster.names) CHECK(cluster.object_count(name) >= 9);
}

TEST_CASE("a truncate and a remove reach a data server that was down, across a crash") {
    Cluster cluster(GENERATE("striped", "mirrored"), 2);
    LayoutClient client(cluster.mds);
    client.put("cut", text(4 * unit));
    client.put("removed", text(4 * unit));
    cluster["ds1"].kill();
    const Opened file = client.open("cut");
    REQUIRE(client.resize(file, 10) == Status::ok);
    REQUIRE(client.resize(file, 4 * unit) == Status::ok);
    client.remove("removed");

    cluster.crash_metadata_server();
    cluster.revive("ds1");
    client.reconnect();
    CHECK(must(client.get("cut")) == text(10) + zeros(4 * unit - 10));
    CHECK(eventually([&] { return cluster.is_whole() && cluster.object_count() == 2; }));
    CHECK(files::file_size(cluster.object_of("cut", "ds1")) == 10);
}

TEST_CASE("a file's objects last exactly as long as a name or an open") {
    Cluster cluster("striped", 2);
    LayoutClient client(cluster.mds);
    const auto objects_fall_to = [&](std::size_t count) {
        return eventually([&] { return cluster.object_count() == count && cluster.is_whole(); });
    };
    for (const char* name : {"open", "linked", "replaced", "replacement"}) client.put(name, text(2 * unit));
    const Opened open = client.open("open");
    client.remove("open");
    must(client.session().call(client.root(), Lookup{"linked"}, SaveFh{}, client.root(), Link{"link"}));
    client.remove("linked");
    must(client.session().call(client.root(), SaveFh{}, Rename{"replacement", "replaced"}));
    CHECK(objects_fall_to(6));

    const HeldLayout layout = client.layout(open);
    must(client.write(layout, 2 * unit, "more"));
    CHECK(must(client.read(open)).bytes == text(2 * unit) + "more");
    client.give_back(open, layout);
    client.close(open);
    CHECK(objects_fall_to(4));
    CHECK_FALSE(client.write(layout, 0, "too late"));
    CHECK(must(client.get("link")) == text(2 * unit));
    CHECK(cluster.object_count() == 4);
}

TEST_CASE("write verifiers change when a data server restarts, at the metadata server too") {
    Cluster cluster("striped", 1);
    LayoutClient client(cluster.mds);
    const Opened file = client.open("file");
    const HeldLayout layout = client.layout(file);
    const Verifier direct = must(client.write(layout.targets[0], 0, "direct")).verifier;
    const Verifier proxied = must(client.write(file, 0, "proxied", Stability::unstable)).verifier;
    CHECK(must(client.session().call(file.file, Commit{})) == proxied);

    cluster["ds0"].kill();
    CHECK(client.session().run(file.file, Commit{}).status() == Status::delay);
    cluster.revive("ds0");
    CHECK(must(client.session().call(file.file, Commit{})) != proxied);
    CHECK(must(client.write(layout.targets[0], 0, "direct")).verifier != direct);
}

}  // namespace
}  // namespace sluice::test::cluster_test
