#include <sys/resource.h>

#include "nfs4/ops/parking.h"
#include "tests/nfs4/protocol.h"

namespace sluice::nfs4::protocol_test {
namespace {

constexpr std::uint32_t to_read = share::read | share::want_any_delegation;
constexpr std::uint32_t to_write = share::both | share::want_any_delegation;

/// A file whose holder has closed it and kept a delegation, and a rival client.
struct Delegated {
    explicit Delegated(std::uint32_t access = to_read) {
        server.write_file("file", "content");
        server.write_file("spare");
        const Opened opened = must(holder.open("file", access));
        REQUIRE(opened.delegation.type == (access == to_read ? DelegationType::read : DelegationType::write));
        REQUIRE(holder.close(opened) == Status::ok);
        file = opened.file;
        stateid = opened.delegation.stateid;
    }

    void await_recall() { REQUIRE(holder.next_callback<CbRecall>().stateid.other == stateid.other); }
    void give_back() { must(holder.call(file, DelegReturn{stateid})); }

    /// Time passes while both keep their leases.
    void linger(Duration time) {
        for (int half = 0; half < 2; ++half) {
            server.pass(time / 2);
            holder.renew();
            rival.renew();
        }
    }

    NfsServer server;
    NfsClient holder{server};
    NfsClient rival{server};
    const Handle top = rival.find();
    Handle file;
    Stateid stateid;
};

struct WriteDelegated : Delegated {
    WriteDelegated() : Delegated(to_write) {}
};

TEST_CASE_METHOD(Delegated, "readers share a file without a recall") {
    CHECK(must(holder.read(file, stateid)) == "content");
    CHECK(holder.write(file, stateid, "x") == Status::openmode);
    CHECK(must(rival.open("file", to_read)).delegation.type == DelegationType::read);
    CHECK(must(rival.read(file)) == "content");
    CHECK(open_locally(server, "file", O_RDONLY));
    CHECK_FALSE(holder.has_callback());
}

TEST_CASE("a set-id file is not delegated for writing, since its holder would miss the loss of those bits") {
    Delegated delegated(to_write);
    must(delegated.holder.call(delegated.file, SetAttr{{}, mode_value(04777)}));
    delegated.await_recall();
    delegated.give_back();
    CHECK(must(delegated.holder.open("file", to_write)).delegation.type == DelegationType::none_with_reason);
}

TEST_CASE_METHOD(Delegated, "a change waits until the delegation is back") {
    SECTION("OPEN to write") {
        rival.start(top, rival.open_request("file", share::write));
    }
    SECTION("OPEN that denies reading") {
        rival.start(top, rival.open_request("file", share::read, share::read));
    }
    SECTION("WRITE") {
        rival.start(file, Write{anonymous_stateid, 0, Stability::unstable, {bytes_of("x")}});
    }
    SECTION("DEALLOCATE") {
        rival.start(file, Deallocate{anonymous_stateid, 0, 1});
    }
    SECTION("SETATTR size") {
        rival.start(file, SetAttr{anonymous_stateid, size_value(1)});
    }
    SECTION("SETATTR mode") {
        rival.start(file, SetAttr{anonymous_stateid, mode_value(0600)});
    }
    SECTION("SETXATTR") {
        rival.start(file, SetXattr{{}, "key"});
    }
    SECTION("LINK") {
        rival.start(file, SaveFh{}, top, Link{"link"});
    }
    SECTION("RENAME") {
        rival.start(top, SaveFh{}, Rename{"file", "new"});
    }
    SECTION("RENAME over it") {
        rival.start(top, SaveFh{}, Rename{"spare", "file"});
    }
    SECTION("REMOVE") {
        rival.start(top, Remove{"file"});
    }

    await_recall();
    CHECK(server.read_file("file") == "content");
    CHECK_FALSE(open_locally(server, "file", O_WRONLY));
    CHECK_FALSE(rival.session.poll({}));
    give_back();
    CHECK(rival.finish().status() == Status::ok);
}

TEST_CASE_METHOD(WriteDelegated, "a holder's own work recalls nothing") {
    CHECK(holder.write(file, stateid, "C") == Status::ok);
    CHECK(holder.status(file, SetAttr{stateid, mode_value(0600)}) == Status::ok);
    CHECK(holder.status(top, SaveFh{}, Rename{"file", "new"}) == Status::ok);
    CHECK(must(holder.read(file, stateid)) == "Content");
    CHECK_FALSE(holder.has_callback());
}

TEST_CASE_METHOD(WriteDelegated, "a reader waits for the holder's data, opens and locks") {
    rival.start(top, rival.open_request("file", share::read), Read{current_stateid, 0, 99});
    await_recall();
    Open claim = holder.open_request("");
    claim.claim = {.kind = Claim::delegated_handle, .delegation = stateid};
    const Opened opened = must(holder.open(file, claim));
    must(holder.call(file, holder.lock_request(opened, LockType::write, 0, 1)));
    REQUIRE(holder.write(file, stateid, "cached data") == Status::ok);
    give_back();
    CHECK(text_of(must(rival.finish().read<PutFh, Open, Read>()).data.bytes) == "cached data");
    CHECK(rival.status(file, LockTest{LockType::read, 0, 1}) == Status::denied);
}

TEST_CASE_METHOD(WriteDelegated, "another client's GETATTR asks the holder") {
    const Bitmap asked{Attribute::change, Attribute::size};
    const auto granted = holder.attribute<std::uint64_t>(file, Attribute::change);
    const auto seen_when_holder_says = [&](std::uint64_t change, std::uint64_t size) {
        holder.callback_result = xdr::encode(Attributes(Values(asked, change, size)));
        rival.start(file, GetAttr{asked});
        holder.next_callback<CbGetAttr>();
        xdr::Decoder(must(rival.finish().read<PutFh, GetAttr>()).values)(change, size);
        return std::pair(change, size);
    };

    SECTION("and reports what it has cached") {
        CHECK(seen_when_holder_says(granted, 7) == std::pair(granted, std::uint64_t{7}));
        const auto first = seen_when_holder_says(granted + 1, 4096);
        CHECK((first.first > granted && first.second == 4096));
        CHECK(seen_when_holder_says(granted + 1, 4096).first > first.first);
    }
    SECTION("even beside attributes that were not asked for") {
        const Values more(asked | Bitmap{Attribute::time_modify}, granted + 1, std::uint64_t{5}, Time{});
        holder.callback_result = xdr::encode(Attributes(more));
        rival.start(file, Verify{size_value(5)});
        holder.next_callback<CbGetAttr>();
        CHECK_FALSE(holder.has_callback());
        CHECK(rival.finish().status() == Status::ok);
    }
    SECTION("or recalls if it will not say") {
        holder.callback_status = Status::badhandle;
        rival.start(file, GetAttr{asked});
        holder.next_callback<CbGetAttr>();
        await_recall();
        give_back();
        CHECK(rival.finish().status() == Status::ok);
    }
}

TEST_CASE_METHOD(Delegated, "a delegation that is not returned within a lease is revoked") {
    rival.start(top, rival.open_request("file"));
    await_recall();
    server.pass(ops::Parking::patience);
    CHECK(rival.finish().status() == Status::delay);
    linger(lease - 2 * ops::Parking::patience);
    CHECK(test_stateid(holder, stateid) == Status::ok);

    linger(ops::Parking::patience);
    CHECK(status_of(rival.open("file")) == Status::ok);
    CHECK(status_of(holder.read(file, stateid)) == Status::deleg_revoked);
    CHECK(test_stateid(holder, stateid) == Status::deleg_revoked);
    CHECK(holder.session.status_flags() == sequence_flag::recallable_state_revoked);
    must(holder.call(FreeStateid{stateid}));
    holder.renew();
    CHECK(holder.session.status_flags() == 0);
}

TEST_CASE_METHOD(Delegated, "a recall outlasts a lost connection") {
    const bool on_its_way = GENERATE(false, true);
    if (on_its_way) rival.start(top, Remove{"file"});
    holder.session.channel() = server.connect();
    if (!on_its_way) rival.start(top, Remove{"file"});
    must(holder.session.reconnect(server.connect()));
    await_recall();
    give_back();
    CHECK(rival.finish().status() == Status::ok);
}

TEST_CASE_METHOD(Delegated, "a contended file gets no delegation for a while") {
    rival.start(file, SetAttr{anonymous_stateid, mode_value(0644)});
    await_recall();
    give_back();
    REQUIRE(rival.finish().status() == Status::ok);
    const OpenDelegation refused = must(holder.open("file", to_read)).delegation;
    CHECK((refused.type == DelegationType::none_with_reason && refused.why_not == WhyNoDelegation::contention));
    linger(lease);
    CHECK(must(holder.open("file", to_read)).delegation.type == DelegationType::read);
}

TEST_CASE("no delegation is granted that could not be kept") {
    NfsServer server;
    server.write_file("file");
    NfsClient client(server);
    NfsClient other(server);
    UniqueFd local;
    std::uint32_t access = to_read;

    SECTION("beside another client's writer") {
        must(other.open("file", share::write));
    }
    SECTION("beside a local writer") {
        local = open_locally(server, "file", O_WRONLY);
    }
    SECTION("for writing, beside another client's reader") {
        must(other.open("file", share::read));
        access = to_write;
    }
    SECTION("for writing, beside a local reader") {
        local = open_locally(server, "file", O_RDONLY);
        access = to_write;
    }
    SECTION("without a back channel") {
        must(client.session.channel().call(
            BindConnToSession{client.session.granted().session, BindConnToSession::Direction::fore}));
    }
    CHECK(must(client.open("file", access)).delegation.type == DelegationType::none_with_reason);
}

TEST_CASE_METHOD(Delegated, "a local writer waits for the recall") {
    REQUIRE_FALSE(open_locally(server, "file", O_WRONLY));
    await_recall();
    CHECK_FALSE(open_locally(server, "file", O_WRONLY));
    give_back();
    server.write_file("file", "local");
    CHECK(must(holder.read(file)) == "local");
}

TEST_CASE_METHOD(Delegated, "a local writer does not wait for a client whose lease has run out") {
    server.pass(lease + 1s);
    REQUIRE_FALSE(open_locally(server, "file", O_WRONLY));
    await_recall();
    server.pass(ops::Server::tick_period);
    CHECK(test_stateid(holder, stateid) == Status::deleg_revoked);
}

TEST_CASE_METHOD(Delegated, "a local rename or change of mode recalls") {
    SECTION("rename") {
        std::filesystem::rename(server.path("spare"), server.path("file"));
    }
    SECTION("mode") {
        std::filesystem::permissions(server.path("file"), std::filesystem::perms::owner_all);
    }
    await_recall();
}

TEST_CASE_METHOD(Delegated, "a reload that changes the export's rules recalls") {
    server.reload([](config::Settings& settings) { settings.exports.at(0).read_only = true; });
    await_recall();
}

TEST_CASE("a client at its bound of delegations is asked to give some back", "[.root]") {
    constexpr std::size_t bound = state::limits::delegations_per_client;
    rlimit descriptors{};
    ::getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &descriptors);
    NfsServer server;
    NfsClient client(server);
    const Handle top = client.find();

    std::size_t granted = 0;
    const auto open = [&](std::size_t index, client::Compound& compound) {
        const std::string name = std::to_string(index);
        server.write_file(name);
        compound.add(top, client.open_request(name, to_read), Close{0, current_stateid});
    };
    call_many(client, bound + 100, open, [&](client::Results& results) {
        granted += must(results.read<PutFh, Open>()).delegation.type == DelegationType::read ? 1 : 0;
    });
    CHECK(granted >= bound);
    CHECK(granted < bound + 10);
    CHECK(client.next_callback<CbRecallAny>().keep < granted);
}

}  // namespace
}  // namespace sluice::nfs4::protocol_test
