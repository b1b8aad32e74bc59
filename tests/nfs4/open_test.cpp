#include "tests/nfs4/protocol.h"

namespace sluice::nfs4::protocol_test {
namespace {

bool lock_locally(const UniqueFd& file, short type, off_t offset, off_t length) {
    const flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = length};
    return ::fcntl(file.get(), F_OFD_SETLK, &range) == 0;
}

TEST_CASE("each way to create treats an existing file as it should") {
    NfsServer server;
    server.write_file("old", "content");
    NfsClient client(server, {.owner = "host"});
    const Handle top = client.find();
    const Values mode = mode_value(0604);
    const auto create = [&](NfsClient& who, std::string_view name, std::byte verifier) {
        return who.open(top, creating(who.open_request(name), CreateMode::exclusive_with_attributes, mode, {verifier}));
    };

    CHECK(client.status(top, creating(client.open_request("old"), CreateMode::guarded)) == Status::exist);
    CHECK(status_of(create(client, "old", {})) == Status::exist);
    REQUIRE(client.close(must(client.open(top, creating(client.open_request("old"), {}, mode)))) == Status::ok);
    CHECK((server.read_file("old") == "content" && (server.stat_of("old").st_mode & ALLPERMS) == 0666));
    REQUIRE(client.close(must(client.open(top, creating(client.open_request("old"), {}, size_value(0))))) ==
            Status::ok);
    CHECK(server.read_file("old").empty());

    const Opened made = must(create(client, "new", std::byte{1}));
    CHECK((server.stat_of("new").st_mode & ALLPERMS) == 0604);
    CHECK(must(create(client, "new", std::byte{1})).file == made.file);
    CHECK(status_of(create(client, "new", std::byte{2})) == Status::exist);
    NfsClient rival(server);
    CHECK(status_of(create(rival, "new", std::byte{1})) == Status::exist);

    server.crash_and_restart();
    server.pass(lease);
    NfsClient returned(server, {.owner = "host"});
    CHECK(must(create(returned, "new", std::byte{1})).file == made.file);
}

TEST_CASE("of many clients that create one name exclusively, one wins") {
    NfsServer server;
    std::deque<NfsClient> clients;
    for (int i = 0; i < 4; ++i) clients.emplace_back(server);
    const Handle top = clients[0].find();
    for (int round = 0; round < 20; ++round) {
        const std::string name = std::to_string(round);
        std::multiset<Status> answers;
        for (NfsClient& client : clients) {
            must(client.session.send(0, top, creating(client.open_request(name), CreateMode::exclusive)));
            if (const auto early = client.session.poll({})) answers.insert(early->results.status());
        }
        for (NfsClient& client : clients) {
            if (client.session.outstanding() > 0) answers.insert(client.finish().status());
        }
        REQUIRE(answers == std::multiset{Status::ok, Status::exist, Status::exist, Status::exist});
    }
}

TEST_CASE("share reservations conflict exactly when one denies what the other does") {
    NfsServer server;
    server.write_file("file");
    NfsClient first(server);
    NfsClient second(server);
    for (std::uint32_t held = 0; held < 12; ++held) {
        const std::uint32_t access = 1 + held / 4;
        const std::uint32_t deny = held % 4;
        const Opened opened = must(first.open("file", access, deny));
        CAPTURE(access, deny);
        CHECK(status_of(second.read(opened.file)) == ((deny & share::read) != 0 ? Status::locked : Status::ok));
        CHECK(second.write(opened.file, anonymous_stateid, "x") ==
              ((deny & share::write) != 0 ? Status::locked : Status::ok));
        for (std::uint32_t asked = 0; asked < 12; ++asked) {
            const auto rival = second.open("file", 1 + asked / 4, asked % 4);
            const bool conflicts = ((1 + asked / 4) & deny) != 0 || (asked % 4 & access) != 0;
            CHECK(status_of(rival) == (conflicts ? Status::share_denied : Status::ok));
            if (rival) second.close(*rival);
        }
        first.close(opened);
    }
}

TEST_CASE("an owner's opens of a file add up, can be cut back, and end together") {
    NfsServer server;
    server.write_file("file");
    NfsClient client(server);
    const Opened reading = must(client.open("file", share::read));
    const Handle& file = reading.file;
    CHECK(client.write(file, reading.stateid, "x") == Status::openmode);

    const Stateid both = must(client.open("file", share::write, share::write)).stateid;
    CHECK(both == Stateid{2, reading.stateid.other});
    CHECK(client.write(file, both, "x") == Status::ok);
    CHECK(client.write(file, reading.stateid, "x") == Status::old_stateid);
    CHECK(client.write(file, {3, both.other}, "x") == Status::bad_stateid);

    const Stateid less = must(client.call(file, OpenDowngrade{both, 0, share::read}));
    CHECK(client.write(file, less, "x") == Status::openmode);
    CHECK(client.status(file, OpenDowngrade{less, 0, share::both}) == Status::inval);
    CHECK(status_of(NfsClient(server).open("file")) == Status::ok);

    CHECK(client.status(FreeStateid{less}) == Status::locks_held);
    REQUIRE(client.close(reading) == Status::ok);
    CHECK(status_of(client.read(file, less)) == Status::bad_stateid);
}

TEST_CASE("the current stateid carries an open through its COMPOUND") {
    NfsServer server;
    NfsClient client(server);
    const Write write{current_stateid, 0, Stability::file_sync, {bytes_of("content")}};
    const Open open = creating(client.open_request("file"));
    CHECK(client.status(client.find(), open, SaveFh{}, PutRootFh{}, RestoreFh{}, write, Close{0, current_stateid}) ==
          Status::ok);
    CHECK(server.read_file("file") == "content");
    CHECK(server.nfs().clients().at(0).opens == 0);
}

/// Who holds what of a few bytes. The last holder is a local process.
class LockModel {
public:
    static constexpr std::size_t bytes = 12;
    static constexpr std::size_t holders = 5;
    static constexpr std::size_t local = holders - 1;

    [[nodiscard]] bool allows(std::size_t holder, short type, std::size_t offset, std::size_t length) const {
        for (std::size_t other = 0; other < holders; ++other) {
            for (std::size_t at = offset; other != holder && at < offset + length; ++at) {
                const short held = held_[other][at].value_or(F_UNLCK);
                if (held != F_UNLCK && type != F_UNLCK && (held == F_WRLCK || type == F_WRLCK)) return false;
            }
        }
        return true;
    }

    void set(std::size_t holder, short type, std::size_t offset, std::size_t length) {
        std::fill_n(held_[holder].begin() + offset, length, type);
    }

private:
    std::array<std::array<std::optional<short>, bytes>, holders> held_;
};

/// A lock owner of a client, with an open of its own.
struct Locker {
    Locker(NfsClient& its_client, std::string_view its_name) : client(its_client), name(its_name) { reopen(); }

    void reopen() {
        opened = must(client.open("file", share::both, 0, name));
        stateid.reset();
    }

    Status set(short type, std::uint64_t offset, std::uint64_t length) {
        if (type == F_UNLCK && !stateid) return Status::ok;
        Lock request = client.lock_request(opened, lock_type(type), offset, length, name);
        request.new_owner = !stateid;
        request.stateid = stateid.value_or(opened.stateid);
        const auto result = type == F_UNLCK
                                ? client.call(opened.file, Unlock{LockType::read, 0, *stateid, offset, length})
                                : client.call(opened.file, request);
        if (result) stateid = *result;
        return status_of(result);
    }

    Status test(short type, std::uint64_t offset, std::uint64_t length) {
        return client.status(opened.file, LockTest{lock_type(type), offset, length, {{}, name}});
    }

    static LockType lock_type(short type) { return type == F_WRLCK ? LockType::write : LockType::read; }

    NfsClient& client;
    std::string_view name;
    Opened opened;
    std::optional<Stateid> stateid;
};

TEST_CASE("locks of clients and of a local process conflict as a model says") {
    SEEDED_RANDOM(random);
    NfsServer server;
    server.write_file("file");
    NfsClient first(server);
    NfsClient second(server);
    std::array<Locker, LockModel::local> lockers{{{first, "a"}, {first, "b"}, {second, "a"}, {second, "b"}}};
    const UniqueFd local = open_locally(server, "file", O_RDWR);
    LockModel model;

    for (int step = 0; step < 3000; ++step) {
        const std::size_t holder = random() % LockModel::holders;
        const short type = std::array<short, 4>{F_RDLCK, F_WRLCK, F_UNLCK, F_UNLCK}[random() % 4];
        const std::size_t offset = random() % LockModel::bytes;
        const std::size_t length = 1 + random() % (LockModel::bytes - offset);
        const bool allowed = model.allows(holder, type, offset, length);
        CAPTURE(step, holder, type, offset, length);
        if (holder == LockModel::local) {
            REQUIRE(lock_locally(local, type, offset, length) == allowed);
        } else {
            const Status expected = allowed ? Status::ok : Status::denied;
            if (type != F_UNLCK) REQUIRE(lockers[holder].test(type, offset, length) == expected);
            REQUIRE(lockers[holder].set(type, offset, length) == expected);
        }
        if (allowed) model.set(holder, type, offset, length);

        if (holder == LockModel::local || random() % 50 != 0) continue;
        REQUIRE(lockers[holder].client.close(lockers[holder].opened) == Status::ok);
        lockers[holder].reopen();
        model.set(holder, F_UNLCK, 0, LockModel::bytes);
    }
}

TEST_CASE("a lock is checked, and a denial names what is in the way") {
    NfsServer server;
    server.write_file("file");
    NfsClient holder(server);
    NfsClient client(server);
    const Opened held = must(holder.open("file"));
    const Opened reading = must(client.open("file", share::read));
    const auto lock = [&](LockType type, std::uint64_t offset, std::uint64_t length) {
        return client.session.run(reading.file, client.lock_request(reading, type, offset, length));
    };
    const Stateid stateid =
        must(holder.call(held.file, holder.lock_request(held, LockType::write, 100, to_the_end, "holder")));

    CHECK(lock(LockType::write, 0, 1).status() == Status::openmode);
    CHECK(lock(LockType::read, 0, 0).status() == Status::inval);
    CHECK(lock(LockType::read, 5, UINT64_MAX - 1).status() == Status::inval);

    client::Results results = lock(LockType::read, UINT64_MAX - 9, 5);
    REQUIRE(status_of(results.read<PutFh, Lock>()) == Status::denied);
    const auto denied = results.decoder().read<LockDenied>();
    CHECK((denied.offset == 100 && denied.length == to_the_end && denied.type == LockType::write));
    CHECK((denied.owner.client == holder.session.client_id() && denied.owner.name == "holder"));
    CHECK(holder.status(FreeStateid{stateid}) == Status::locks_held);

    must(holder.call(held.file, OpenDowngrade{held.stateid, 0, share::read}));
    CHECK_FALSE(lock_locally(open_locally(server, "file", O_RDWR), F_RDLCK, 100, 1));
}

TEST_CASE("a waiter is told when its way is clear, and not before") {
    NfsServer server;
    server.write_file("file");
    NfsClient client(server);
    NfsClient other(server);
    const Opened opened = must(client.open("file"));
    const Lock request = client.lock_request(opened, LockType::write_waiting, 0, 10, "waiter");
    Locker holder(other, "holder");
    const UniqueFd local = open_locally(server, "file", O_RDWR);

    const bool held_locally = GENERATE(false, true);
    const auto set = [&](short type, off_t offset, off_t length) {
        REQUIRE((held_locally ? lock_locally(local, type, offset, length)
                              : holder.set(type, offset, length) == Status::ok));
        if (held_locally) server.pass(ops::Server::tick_period);
    };
    set(F_WRLCK, 0, 10);
    REQUIRE(client.status(opened.file, request) == Status::denied);
    set(F_UNLCK, 0, 5);
    CHECK_FALSE(client.has_callback());
    set(F_UNLCK, 5, 5);
    CHECK(client.next_callback<CbNotifyLock>().owner.name == "waiter");
    CHECK(client.status(opened.file, request) == Status::ok);
}

TEST_CASE("a client at its bound of locked ranges is refused, and others are not") {
    constexpr std::size_t per_call = 32;
    NfsServer server;
    server.write_file("file");
    NfsClient greedy(server);
    NfsClient client(server);
    Locker modest(client, "modest");
    // One lock over them all spares the kernel, whose list of locks is linear.
    REQUIRE(modest.set(F_RDLCK, 0, to_the_end) == Status::ok);
    const Opened opened = must(greedy.open("file"));

    std::map<Status, std::size_t> answers;
    const auto add_locks = [&](std::size_t call, client::Compound& compound) {
        compound.add(opened.file);
        for (std::size_t i = 0; i < per_call; ++i) {
            Lock request = greedy.lock_request(opened, LockType::read, 2 * (call * per_call + i), 1);
            compound.add(request);
        }
    };
    const std::size_t calls = state::limits::locked_ranges_per_client / per_call;
    call_many(greedy, calls, add_locks, [&](client::Results& results) { ++answers[results.status()]; });
    CHECK(answers == std::map<Status, std::size_t>{{Status::ok, calls}});
    CHECK(greedy.status(opened.file, greedy.lock_request(opened, LockType::read, 1ULL << 40U, 1)) == Status::nospc);
    CHECK(modest.set(F_WRLCK, 1, 1) == Status::ok);
    CHECK(greedy.close(opened) == Status::ok);
    CHECK(modest.set(F_WRLCK, 0, to_the_end) == Status::ok);
}

}  // namespace
}  // namespace sluice::nfs4::protocol_test
