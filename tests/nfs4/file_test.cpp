#include "nfs4/ops/copy_jobs.h"
#include "tests/nfs4/protocol.h"

namespace sluice::nfs4::protocol_test {
namespace {

TEST_CASE("written data reads back, with the end of the file in the right place") {
    NfsServer server;
    NfsClient client(server);
    const auto [file, stateid, delegation] = must(client.open(client.find(), creating(client.open_request("file"))));
    const std::string data(max_io_bytes, 'd');

    const WriteResult written = must(client.call(file, Write{stateid, 3, Stability::unstable, {bytes_of(data)}}));
    CHECK(written.count == max_io_bytes);
    CHECK(must(client.call(file, Commit{})) == written.verifier);
    CHECK(server.read_file("file") == std::string(3, '\0') + data);

    CHECK_FALSE(must(client.call(file, Read{stateid, 2, max_io_bytes})).eof);
    CHECK(must(client.call(file, Read{stateid, 3, max_io_bytes})).eof);
    CHECK(must(client.call(file, Read{stateid, 0, UINT32_MAX})).data.bytes.size() == max_io_bytes);
    CHECK(must(client.call(file, Read{stateid, UINT64_MAX, 9})).data.bytes.empty());
    CHECK(client.write(file, stateid, "x", INT64_MAX) == Status::fbig);

    server.restart();
    CHECK(must(NfsClient(server).call(file, Commit{})) != written.verifier);
}

TEST_CASE("large and small reads in one pipeline give the file's bytes, wherever they start and end") {
    SEEDED_RANDOM(random);
    NfsServer server;
    std::string content(3 * mebibyte + 4093, '\0');
    std::ranges::generate(content, [&] { return static_cast<char>(random()); });
    server.write_file("file", content);
    NfsClient client(server);
    const Handle file = client.find("file");

    // More at once than there are pipes. The attributes that follow some reads keep those out of a pipe.
    std::vector<Read> reads;
    for (int round = 0; round < 96; ++round) {
        const std::uint64_t offset = random() % content.size() & (round % 2 == 0 ? ~0ULL : ~4095ULL);
        const std::array<std::uint64_t, 3> counts{max_io_bytes, random() % max_io_bytes, random() % 5000};
        reads.push_back({anonymous_stateid, offset, static_cast<std::uint32_t>(counts[round % 3])});
    }
    for (std::size_t sent = 0, answered = 0; answered < reads.size(); ++answered) {
        for (; sent < reads.size() && client.session.has_free_slot(); ++sent) {
            must(sent % 7 == 0 ? client.session.send(sent, file, reads[sent], GetAttr{{Attribute::size}})
                               : client.session.send(sent, file, reads[sent]));
        }
        auto [index, results] = must(client.session.receive());
        const auto result = must(results.read<PutFh, Read>());
        const Read& asked = reads[index];
        INFO(asked.count << " bytes at " << asked.offset);
        REQUIRE((text_of(result.data.bytes) == content.substr(asked.offset, asked.count)));
        REQUIRE(result.eof == (asked.offset + asked.count >= content.size()));
        REQUIRE(results.status() == Status::ok);
    }
}

TEST_CASE("a large READ_PLUS shows a hole, the data after it and the end") {
    NfsServer server;
    server.write_file("file");
    NfsClient client(server);
    const Handle file = client.find("file");
    REQUIRE(client.write(file, anonymous_stateid, "after", max_io_bytes) == Status::ok);

    const auto from = [&](std::uint64_t offset) {
        return must(client.call(file, ReadPlus{anonymous_stateid, offset, max_io_bytes}));
    };
    CHECK(from(0).segments.at(0).hole_bytes == max_io_bytes);
    CHECK(text_of(from(max_io_bytes).segments.at(0).data) == "after");
    CHECK(from(max_io_bytes).eof);
    CHECK(from(2 * max_io_bytes).segments.empty());

    INFO("a call that reads on and on moves to a worker, and is still answered");
    const ReadPlus half{anonymous_stateid, 0, max_io_bytes / 2};
    CHECK(must(client.call(file, half, half, half, half)).segments.at(0).hole_bytes == half.count);
}

TEST_CASE("attributes show every change made before their call was sent, and those earlier in the same call") {
    NfsServer server;
    server.write_file("file");
    NfsClient client(server);
    const Handle top = client.find();
    const Handle file = client.find("file");
    const GetAttr size{{Attribute::size}};
    const auto value = [](const Attributes& read) { return xdr::decode<std::uint64_t>(read.values).value(); };

    for (std::uint64_t bytes = 2; bytes < 200; bytes += 2) {
        server.write_file("file", std::string(bytes, 'x'));
        REQUIRE(value(must(bytes % 4 == 0 ? client.call(file, size) : client.call(top, Lookup{"file"}, size))) ==
                bytes);
        const Write append{anonymous_stateid, bytes, Stability::unstable, {bytes_of("y")}};
        REQUIRE(value(must(client.call(file, size, append, size))) == bytes + 1);
    }
}

TEST_CASE("the change attribute moves with every change") {
    NfsServer server;
    server.write_file("file");
    NfsClient client(server);
    const Opened opened = must(client.open("file"));
    const auto change = [&] { return client.attribute<std::uint64_t>(opened.file, Attribute::change); };

    std::uint64_t last = change();
    for (int round = 0; round < 50; ++round) {
        REQUIRE(client.write(opened.file, opened.stateid, "x") == Status::ok);
        const std::uint64_t now = change();
        REQUIRE(now > last);
        last = now;
    }
    CHECK(change() == last);
}

TEST_CASE("a handle survives a rename and a restart, and is stale once its file is gone") {
    NfsServer server;
    server.write_file("file", "content");
    server.make_folder("folder");
    NfsClient first(server);
    const Handle file = first.find("file");
    must(first.call(first.find(), SaveFh{}, Lookup{"folder"}, Rename{"file", "moved"}));
    server.restart();

    NfsClient client(server);
    CHECK(must(client.read(file)) == "content");
    const Opened opened = must(client.open(client.find("folder"), client.open_request("moved")));
    must(client.call(client.find("folder"), Remove{"moved"}));
    CHECK(must(client.read(file, opened.stateid)) == "content");
    REQUIRE(client.close(opened) == Status::ok);
    server.write_file("folder/moved");
    CHECK(client.status(file, GetAttr{{Attribute::size}}) == Status::stale);
}

TEST_CASE("names are bytes") {
    NfsServer server;
    NfsClient client(server);
    for (const std::string& name : {std::string("\xff\xfe"), std::string("a\nb "), std::string(255, 'n')}) {
        must(client.call(client.find(), Create{FileType::symlink, name, {}, name}));
        CHECK(server.has(name));
        CHECK(text_of(must(client.call(client.find(name), ReadLink{})).bytes) == name);
    }
}

TEST_CASE("a listing neither loses nor repeats an entry that was left alone") {
    SEEDED_RANDOM(random);
    NfsServer server;
    std::multiset<std::string> untouched;
    for (int i = 0; i < 500; ++i) {
        server.write_file(*untouched.insert("kept" + std::to_string(i)));
        server.write_file("doomed" + std::to_string(i));
    }
    std::filesystem::create_hard_link(server.path("kept0"), server.path(*untouched.insert("kept twice")));
    auto client = std::make_unique<NfsClient>(server);
    const Handle folder = client->find();

    std::multiset<std::string> seen;
    ReadDir request{.wanted = {Attribute::type, Attribute::filehandle}};
    for (int page = 0;; ++page) {
        request.max_bytes = 256 + random() % 2048;
        client::Results results = client->session.run(folder, request);
        request.verifier = must(results.read<PutFh, ReadDir>());
        const auto note = [&](const DirectoryEntry& entry) {
            request.cookie = entry.cookie;
            if (entry.name.starts_with("kept")) seen.emplace(entry.name);
        };
        if (must(results.read_entries(note))) break;
        for (int change = 0; change < 5; ++change) {
            std::filesystem::remove(server.path("doomed" + std::to_string(random() % 500)));
            server.write_file("new" + std::to_string(random()));
        }
        if (page != 10) continue;
        server.restart();
        client = std::make_unique<NfsClient>(server);
    }
    CHECK(seen == untouched);
    CHECK(client->status(folder, ReadDir{.max_bytes = 20}) == Status::toosmall);
    CHECK(client->status(folder, ReadDir{.cookie = 2, .max_bytes = 4096}) == Status::bad_cookie);
}

TEST_CASE("attributes are set, checked and refused") {
    NfsServer server;
    server.write_file("file", "content");
    NfsClient client(server);
    const Handle file = client.find("file");
    const auto set = [&](const Values& values) { return client.status(file, SetAttr{anonymous_stateid, values}); };

    using enum Attribute;
    REQUIRE(set({{size, mode, time_modify_set}, std::uint64_t{3}, 0640U, true, Time{-5, 7}}) == Status::ok);
    const Values expected({size, mode, time_modify}, std::uint64_t{3}, 0640U, Time{-5, 7});
    CHECK(client.status(file, Verify{expected}) == Status::ok);
    CHECK(client.status(file, NVerify{expected}) == Status::same);
    CHECK(client.status(file, Verify{size_value(4)}) == Status::not_same);

    CHECK(set({{fileid}, std::uint64_t{1}}) == Status::inval);
    CHECK(set({{time_modify_set}, true, Time{0, 1'000'000'000}}) == Status::inval);
    CHECK(set({{Attribute{14}}, true}) == Status::attrnotsupp);
    CHECK(set({{size}, 1U}) == Status::badxdr);
    CHECK(set({{owner}, std::string_view("no such user@example.org")}) == Status::badowner);
    CHECK(set(size_value(UINT64_MAX)) == Status::fbig);
    CHECK(server.read_file("file") == "con");

    const Bitmap readable =
        client.attribute<Bitmap>(file, supported_attrs) - Bitmap{time_access_set, time_modify_set, mode_umask};
    CHECK(must(client.call(file, GetAttr{readable})).mask == readable);
}

TEST_CASE("holes are made, found and read") {
    constexpr std::uint64_t block = 64 * kibibyte;
    NfsServer server;
    server.write_file("file", std::string(3 * block, 'd'));
    NfsClient client(server);
    const Opened opened = must(client.open("file"));
    const Handle& file = opened.file;
    const Stateid& stateid = opened.stateid;

    must(client.call(file, Deallocate{stateid, block, block}));
    CHECK(server.read_file("file") == std::string(block, 'd') + std::string(block, '\0') + std::string(block, 'd'));
    CHECK(must(client.call(file, Seek{stateid, 1, Content::hole})).offset == block);
    CHECK(must(client.call(file, Seek{stateid, block, Content::data})).offset == 2 * block);
    CHECK(must(client.call(file, Seek{stateid, 2 * block, Content::hole})).eof);
    CHECK(client.status(file, Seek{stateid, 4 * block, Content::data}) == Status::nxio);

    CHECK(must(client.call(file, ReadPlus{stateid, block, block})).segments.at(0).hole_bytes == block);
    CHECK(must(client.call(file, ReadPlus{stateid, block, 1})).segments.at(0).data.size() == 1);
    const ReadPlusResult tail = must(client.call(file, ReadPlus{stateid, 3 * block - 3, block}));
    CHECK((tail.eof && text_of(tail.segments.at(0).data) == "ddd"));

    must(client.call(file, Allocate{stateid, 0, 8 * block}));
    CHECK(server.stat_of("file").st_size == 8 * block);
    CHECK(server.stat_of("file").st_blocks >= std::int64_t{8 * block / 512});
    CHECK(must(client.call(file, IoAdvise{stateid, 0, 0, {IoAdvise::Hint::will_need}})).has(IoAdvise::Hint::will_need));
}

TEST_CASE("extended attributes are set, listed in pages and removed") {
    using enum SetXattr::Option;
    NfsServer server;
    server.write_file("file");
    NfsClient client(server);
    const Handle file = client.find("file");

    CHECK(client.status(file, SetXattr{replace, "a"}) == Status::noxattr);
    const std::set<std::string> names{"a", "b", "trusted.c"};
    for (const std::string& name : names) must(client.call(file, SetXattr{create, name, bytes_of(name)}));
    CHECK(client.status(file, SetXattr{create, "a"}) == Status::exist);
    CHECK(text_of(must(client.call(file, GetXattr{"b"}))) == "b");

    std::set<std::string> listed;
    for (ListXattrsResult page; !page.eof; listed.insert(page.names.begin(), page.names.end())) {
        page = must(client.call(file, ListXattrs{page.cookie, 32}));
    }
    CHECK(listed == names);
    must(client.call(file, RemoveXattr{"a"}));
    CHECK(client.status(file, GetXattr{"a"}) == Status::noxattr);
}

TEST_CASE("the server copies between files") {
    NfsServer server;
    server.write_file("source", "0123456789");
    server.write_file("target", "abcdef");
    NfsClient client(server);
    const Opened source = must(client.open("source", share::read));
    const Opened target = must(client.open("target", share::write));
    const auto copy = [&](std::uint64_t from, std::uint64_t to, std::uint64_t length) {
        return client.call(source.file, SaveFh{}, target.file, Copy{source.stateid, target.stateid, from, to, length});
    };

    SECTION("a short range at once") {
        CHECK(must(copy(7, 4, 0)).progress.count == 3);
        CHECK(server.read_file("target") == "abcd789");
        CHECK(status_of(copy(7, 0, 4)) == Status::inval);
        CHECK(client.status(target.file, SaveFh{}, source.file, Copy{target.stateid, source.stateid}) ==
              Status::openmode);
        CHECK(client.status(target.file, SaveFh{}, Copy{target.stateid, target.stateid, 0, 1, 2}) == Status::inval);
    }
    SECTION("by cloning, where the file system can") {
        const Status status = client.status(source.file, SaveFh{}, target.file, Clone{source.stateid, target.stateid});
        CHECK((status == Status::ok || status == Status::notsupp));
        CHECK(server.read_file("target") == (status == Status::ok ? "0123456789" : "abcdef"));
    }
    SECTION("a long range in the background") {
        const std::string content = "start" + std::string(ops::CopyPlan::piece_bytes, 'c') + "end";
        server.write_file("source", content);
        const Stateid job = must(copy(0, 0, 0)).progress.job.value();
        CHECK(NfsClient(server).status(target.file, OffloadCancel{job}) == Status::bad_stateid);

        SECTION("to its end") {
            const auto done = client.next_callback<CbOffload>();
            CHECK((done.job == job && done.status == Status::ok && done.progress.count == content.size()));
            CHECK((server.read_file("target") == content));
            const OffloadStatusResult progress = must(client.call(target.file, OffloadStatus{job}));
            CHECK((progress.count == content.size() && progress.finished == Status::ok));
        }
        SECTION("or until it is cancelled") {
            must(client.call(target.file, OffloadCancel{job}));
            server.write_file("target", "mine");
            CHECK(client.status(target.file, OffloadStatus{job}) == Status::bad_stateid);
            server.restart();
            CHECK(server.stat_of("target").st_size == 4);
        }
    }
}

}  // namespace
}  // namespace sluice::nfs4::protocol_test
