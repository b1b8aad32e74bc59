#include <csignal>

#include "pnfs/metadata/back_off.h"
#include "pnfs/metadata/layout_types.h"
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

void write_through(LayoutClient& client, const Opened& file, std::string_view content) {
    for (std::size_t offset = 0; offset < content.size(); offset += mebibyte) {
        const std::string_view piece = content.substr(offset, mebibyte);
        REQUIRE(patiently([&] { return status_of(client.write(file, offset, piece, Stability::unstable)); }) ==
                Status::ok);
    }
    must(client.session().call(file.file, Commit{}));
}

/// A file on ds0 alone, which is to be copied to ds1: as a stale mirror, or by a drain.
struct DueCopy {
    DueCopy(const std::string& layout, std::size_t mebibytes)
        : cluster(Cluster::with_faults(layout, layout == "mirrored" ? 2 : 1)) {
        // Of an odd length, so that no two chunks are alike.
        for (const std::string pattern = text(4099); content.size() < mebibytes * mebibyte;) content += pattern;
        content.resize(mebibytes * mebibyte);
        if (is_repair()) cluster["ds1"].kill();
        write_through(client, file, content);
        if (!is_repair()) cluster.add_data_server();
        cluster.reconfigure();
    }

    [[nodiscard]] bool is_repair() const { return cluster.layout == "mirrored"; }
    void start() { is_repair() ? cluster.revive("ds1") : void(cluster.mds.command(Procedure::drain, "ds0")); }
    [[nodiscard]] bool has_ended() const {
        return cluster.is_whole() && (is_repair() || cluster.data_server("ds0", "drain") == "drained");
    }

    /// A chunk of the copy holds the file, so the copy is let on, a chunk at a time, until the call has had its turn.
    template <class Operation>
    Status call_during(Fault& gate, const Operation& operation) {
        must(client.session().send(0, file.file, operation));
        std::optional<client::Session::Completion> done;
        while (!(done = client.session().poll(std::chrono::milliseconds(200)))) {
            REQUIRE(gate.from() + 2 * mebibyte < content.size());
            if (gate.holds()) gate.move_to(gate.from() + mebibyte);
        }
        return done->results.status();
    }

    Cluster cluster;
    LayoutClient client{cluster.mds};
    const Opened file = client.open("file");
    const std::string object = cluster.object_of("file", "ds0");
    std::string content;
};

TEST_CASE("a write or a truncate that comes into a running copy reaches the new object") {
    const std::string layout = GENERATE("mirrored", "striped");
    // Beyond 64 MiB, writers are not kept waiting for a layout.
    const auto [mebibytes, truncates] = GENERATE(table<std::size_t, bool>({{66, false}, {32, true}}));
    INFO(layout << ", " << mebibytes << " MiB");
    DueCopy copy(layout, mebibytes);
    {
        Fault gate(copy.cluster["ds1"], copy.object, "hold", 3 * mebibyte);
        copy.start();
        REQUIRE(eventually([&] { return gate.holds(); }));
        const LayoutType type = copy.is_repair() ? LayoutType::flexfiles : LayoutType::files;
        const LayoutGet get{false, type, IoMode::read_write, 0, to_the_end, 0, copy.file.stateid, 4096};
        CHECK(copy.call_during(gate, get) == (mebibytes > 64 ? Status::layoutunavailable : Status::layouttrylater));

        const std::string late = "into what has been copied";
        REQUIRE(copy.call_during(gate, Write{copy.file.stateid, 5, Stability::file_sync, {bytes_of(late)}}) ==
                Status::ok);
        copy.content.replace(5, late.size(), late);
        if (truncates) {
            const Values shorter{{Attribute::size}, std::uint64_t{mebibyte + 1}};
            REQUIRE(copy.call_during(gate, SetAttr{copy.file.stateid, shorter}) == Status::ok);
            copy.content.resize(mebibyte + 1);
        }
    }
    REQUIRE(eventually([&] { return copy.has_ended(); }));
    CHECK(mirrors_hold(copy.cluster, "file", copy.content, copy.is_repair() ? 2 : 1));
}

TEST_CASE("a copy whose target fills up gives the space back, and ends once there is room anywhere") {
    const std::string layout = GENERATE("mirrored", "striped");
    const bool elsewhere = GENERATE(true, false);
    INFO(layout << (elsewhere ? ", with another server" : ""));
    DueCopy copy(layout, 4);
    Cluster& cluster = copy.cluster;
    std::optional<Fault> full(std::in_place, cluster["ds1"], copy.object, "full", 2 * mebibyte);
    const std::string partial = cluster.object_of("file", "ds1");
    copy.start();
    REQUIRE(eventually([&] {
        std::error_code gone;
        return cluster.mds.log().find("has no room") != std::string::npos &&
               (files::file_size(partial, gone) == 0 || gone);
    }));
    CHECK_FALSE(copy.has_ended());
    CHECK(must(copy.client.read(copy.file, 3 * mebibyte)).bytes == copy.content.substr(3 * mebibyte));

    if (elsewhere) {
        cluster.add_data_server();
        cluster.reconfigure();
    } else {
        full.reset();
    }
    REQUIRE(eventually([&] { return copy.has_ended(); }));
    CHECK(mirrors_hold(cluster, "file", copy.content, copy.is_repair() ? 2 : 1));
    CHECK(eventually([&] { return files::exists(partial) != elsewhere; }));
}

TEST_CASE("a file that needs copy after copy gets them ever more rarely") {
    using namespace std::chrono_literals;
    pnfs::metadata::BackOff back_off;
    const pnfs::ObjectId troubled{};
    Instant now{1h};
    const auto attempts_in = [&](Duration time) {
        int attempts = 0;
        for (const Instant end = now + time; now < end; now += 250ms)
            attempts += back_off.attempt(troubled, now) ? 1 : 0;
        return attempts;
    };
    CHECK(attempts_in(1min) == 8);
    CHECK(attempts_in(1h) == 31);
    CHECK(back_off.attempt(pnfs::ObjectId{std::byte{1}}, now));
    GENERATE(true, false) ? back_off.forget() : void(now += 1h);
    CHECK(attempts_in(1min) == 8);
}

TEST_CASE("a failed fsync on a data server is never taken for success") {
    auto cluster = Cluster::with_faults(GENERATE("striped", "mirrored"), 2);
    const bool stable = GENERATE(true, false);
    INFO(cluster.layout << (stable ? ", stable" : ", unstable"));
    LayoutClient client(cluster.mds);
    client.put("file", text(2 * unit));
    const Opened file = client.open("file");
    const std::string victim = cluster.holders("file", "current").front();
    const std::string object = cluster.object_of("file", victim);
    const std::string fresh = text(2 * unit, 2);
    const Verifier before = must(client.write(file, 0, fresh, Stability::unstable)).verifier;

    const Fault loss(cluster[victim], object, "lose");
    const Status status =
        stable ? status_of(client.write(file, 0, fresh)) : client.session().run(file.file, Commit{}).status();
    if (cluster.layout == "mirrored") {
        CHECK(status == Status::ok);
        CHECK(must(client.read(file)).bytes == fresh);
        CHECK(eventually([&] { return cluster.is_whole() && mirrors_hold(cluster, "file", fresh); }));
        return;
    }
    CHECK(status == Status::io);
    // The disk reports the loss once, so every other writer must learn of it from the verifier.
    CHECK(must(client.session().call(file.file, Commit{})) != before);
    const HeldLayout layout = client.layout(file);
    const Verifier direct = must(client.write(layout.targets[0], 0, fresh)).verifier;
    const Fault again(cluster[victim], object, "lose");
    CHECK(status_of(client.write(layout.targets[0], 0, fresh)) == Status::io);
    CHECK(must(client.write(layout.targets[0], 0, fresh)).verifier != direct);
}

TEST_CASE("a failed fsync of an object's folder changes the verifier") {
    auto cluster = Cluster::with_faults("striped", 1);
    LayoutClient client(cluster.mds);
    const Verifier before = must(client.write(client.open("other"), 0, "bytes")).verifier;
    const Opened file = client.open("file");
    const Fault loss(cluster["ds0"], files::path(cluster.object_of("file", "ds0")).parent_path(), "lose");
    CHECK(status_of(client.write(file, 0, "bytes", Stability::unstable)) == Status::io);
    CHECK(must(client.session().call(file.file, Commit{})) != before);
}

TEST_CASE("a drain does not hide the loss of an uncommitted write") {
    DueCopy copy("striped", 1);
    LayoutClient& client = copy.client;
    const Verifier before = must(client.write(copy.file, 0, text(unit, 2), Stability::unstable)).verifier;
    const Fault loss(copy.cluster["ds0"], copy.object, "lose");
    copy.start();
    REQUIRE(drains(copy.cluster, client, "ds0"));
    CHECK(must(client.session().call(copy.file.file, Commit{})) != before);
}

TEST_CASE("I/O through the metadata server overlaps, but writes of the same bytes reach all mirrors in one order") {
    auto cluster = Cluster::with_faults("mirrored", 2);
    LayoutClient slow(cluster.mds, "slow");
    LayoutClient quick(cluster.mds, "quick");
    const Opened held = slow.open("file");
    const Opened file = quick.open("file");
    must(quick.write(file, 0, "aaaa"));
    const std::string object = cluster.object_of("file", "ds1");
    std::optional<Fault> gate(std::in_place, cluster["ds0"], object, "hold", 6);
    must(slow.session().send(0, held.file, Write{held.stateid, 6, Stability::file_sync, {bytes_of("slow")}}));
    REQUIRE(eventually([&] { return !slow.session().poll({}) && gate->holds() && files::file_size(object) == 10; }));

    must(quick.write(file, 0, "bb"));
    CHECK(must(quick.read(file, 0, 4)).bytes == "bbaa");
    CHECK(quick.size(file) >= 4);
    must(quick.session().send(0, file.file, Write{file.stateid, 4, Stability::file_sync, {bytes_of("last")}}));
    CHECK_FALSE(quick.session().poll(std::chrono::milliseconds(100)));
    gate.reset();
    CHECK(must(slow.session().receive()).results.status() == Status::ok);
    CHECK(must(quick.session().receive()).results.status() == Status::ok);
    CHECK(mirrors_hold(cluster, "file", "bbaalastow"));
    CHECK(cluster.data_server("ds0", "bytes_repaired") == "0");
}

TEST_CASE("a dead writer's mirrors are made equal when its lease ends, though it keeps its opens") {
    Cluster cluster("mirrored", 2, [](Cluster& unstarted) { unstarted.mds.lease_seconds = 1; });
    LayoutClient client(cluster.mds);
    client.put("file", text(unit));
    const Opened file = client.open("file");
    must(client.write(client.layout(file).targets[0], 0, "only here"));
    CHECK(eventually([&] { return mirrors_hold(cluster, "file", read_file(cluster.object_of("file", "ds0"))); }));
    CHECK(client.read(file));
}

TEST_CASE("the latencies that a client reports are shown with its data server") {
    Cluster cluster("mirrored", 2);
    LayoutClient client(cluster.mds);
    const Opened file = client.open("file");
    const HeldLayout layout = client.layout(file);
    const auto report = [&](Bytes body) {
        const DeviceId device = layout.at(cluster["ds1"]).device;
        must(client.session().call(
            file.file, LayoutStats{.stateid = layout.stateid, .device = device, .type = layout.type, .body = body}));
    };
    report(xdr::encode(pnfs::metadata::FlexLayoutUpdate{.reads = {.completed = 4, .waited = {1, 2'000'000}}}));
    report(xdr::encode(pnfs::metadata::FlexLayoutUpdate{.writes = {.completed = 1, .waited = {0, 7000}}}));
    report(bytes_of("nonsense"));
    CHECK(cluster.data_server("ds1", "client_read_us") == "250500");
    CHECK(cluster.data_server("ds1", "client_write_us") == "7");
    CHECK(cluster.data_server("ds0", "client_read_us") == "0");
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

TEST_CASE("a size that only the mirrors know outlasts the death of both") {
    Cluster cluster("mirrored", 2);
    LayoutClient client(cluster.mds);
    client.put("file", "short");
    const std::string first = cluster.holders("file").front();
    const Opened file = client.open("file");
    const HeldLayout layout = client.layout(file);
    must(client.write(layout, 0, text(unit)));
    cluster["ds0"].kill();
    cluster["ds1"].kill();
    client.give_back(file, layout);
    // A write asks the first mirror alone, while the second still counts as up.
    CHECK(status_of(client.write(file, 0, "x")) == Status::delay);
    cluster.revive(first);
    CHECK(client.size(file) == unit);
}

TEST_CASE("a mirror that fails a read is kept if the other has just died") {
    Cluster cluster("mirrored", 2);
    LayoutClient client(cluster.mds);
    client.put("file", text(2 * unit));
    const Opened file = client.open("file");
    const Names mirrors = cluster.holders("file", "current");
    files::resize_file(cluster.object_of("file", mirrors[0]), unit);
    cluster[mirrors[1]].kill();
    CHECK_FALSE(client.read(file, unit, 1));
    CHECK(cluster.holders("file", "current") == mirrors);
    CHECK(must(client.read(file, 0, unit)).bytes == text(unit));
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

// It has to sit out the heartbeat's time-out.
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
