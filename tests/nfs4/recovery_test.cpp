#include "tests/nfs4/protocol.h"

namespace sluice::nfs4::protocol_test {
namespace {

/// The client "host" has a file open and its first byte locked.
struct Holding {
    Holding() {
        server.write_file("file");
        host.emplace(server, client::SessionOptions{.owner = "host"});
        opened = must(host->open("file"));
        lock = must(host->call(opened.file, host->lock_request(opened, LockType::write, 0, 1)));
    }

    void come_back() { host.emplace(server, client::SessionOptions{.owner = "host", .reclaiming = true}); }

    static NfsResult<Opened> reclaim_open(NfsClient& client, const Handle& file, std::uint32_t access = share::both,
                                          DelegationType delegation = DelegationType::none) {
        Open request = client.open_request("", access);
        request.access = access;
        request.claim = {.kind = Claim::previous, .reclaimed = delegation};
        return client.open(file, request);
    }

    NfsResult<Stateid> reclaim() {
        TRY_LET(again, reclaim_open(*host, opened.file));
        Lock request = host->lock_request(again, LockType::write, 0, 1);
        request.reclaim = true;
        return host->call(again.file, request);
    }

    /// Whether a new client can lock the byte. It leaves nothing behind.
    Status rival_locks() {
        NfsClient rival(server);
        const auto file = rival.open("file");
        if (!file) return file.error().status;
        const Status status = rival.status(file->file, rival.lock_request(*file, LockType::write, 0, 1));
        rival.close(*file);
        must(rival.session.close());
        return status;
    }

    NfsServer server;
    std::optional<NfsClient> host;
    Opened opened;
    Stateid lock;
};

TEST_CASE_METHOD(Holding, "state is kept while the lease is renewed") {
    for (int round = 0; round < 5; ++round) {
        server.pass(lease - 1s);
        CHECK(rival_locks() == Status::denied);
        host->renew();
    }
}

TEST_CASE_METHOD(Holding, "a silent client keeps its state until someone wants it") {
    server.pass(lease + 1s);
    SECTION("so it may come back") {
        NfsClient other(server);
        const Opened beside = must(other.open("file"));
        must(other.call(beside.file, other.lock_request(beside, LockType::write, 1, 1)));
        CHECK(test_stateid(*host, lock) == Status::ok);
        CHECK(rival_locks() == Status::denied);
        return;
    }
    SECTION("a lock") {
        CHECK(rival_locks() == Status::ok);
    }
    SECTION("a share reservation") {
        must(NfsClient(server).open("file", share::read, share::both));
    }
    SECTION("or courtesy ends") {
        server.pass(state::limits::courtesy_leases_with_locks * lease);
    }
    CHECK(host->status(PutRootFh{}) == Status::badsession);
}

TEST_CASE_METHOD(Holding, "an evicted client loses everything") {
    REQUIRE(server.nfs().evict(host->session.client_id()));
    CHECK(host->status(PutRootFh{}) == Status::badsession);
    server.crash_and_restart();
    CHECK_FALSE(server.in_grace());
}

TEST_CASE_METHOD(Holding, "after a restart only reclaims are served, until the last is complete") {
    const SessionId old_session = host->session.granted().session;
    GENERATE(false, true) ? server.crash_and_restart() : server.restart();
    CHECK(server.connect().run(Sequence{old_session, 1, 1}).status() == Status::badsession);

    NfsClient newcomer(server, {.reclaiming = true});
    CHECK(status_of(reclaim_open(newcomer, opened.file)) == Status::no_grace);
    come_back();
    CHECK(host->write(opened.file, opened.stateid, "x") == Status::bad_stateid);
    const Stateid reclaimed = must(reclaim());
    CHECK(host->write(opened.file, reclaimed, "x") == Status::ok);
    CHECK(rival_locks() == Status::grace);
    CHECK(newcomer.write(opened.file, anonymous_stateid, "x") == Status::grace);

    must(host->call(ReclaimComplete{}));
    CHECK(rival_locks() == Status::denied);
    CHECK(status_of(reclaim()) == Status::no_grace);
    CHECK(host->status(ReclaimComplete{}) == Status::complete_already);
}

TEST_CASE_METHOD(Holding, "there is no grace period when nobody has state") {
    REQUIRE(host->close(opened) == Status::ok);
    SECTION("at a clean stop") {
        server.restart();
    }
    SECTION("some time before a crash") {
        server.pass(lease / 2);
        server.crash_and_restart();
    }
    CHECK(rival_locks() == Status::ok);
}

TEST_CASE_METHOD(Holding, "a second restart during grace costs no client its state") {
    server.crash_and_restart();
    if (GENERATE(false, true)) {
        come_back();
        must(reclaim());
    }
    server.pass(lease / 2);
    GENERATE(false, true) ? server.crash_and_restart() : server.restart();
    server.pass(lease - 1s);
    come_back();
    CHECK(status_of(reclaim()) == Status::ok);
}

TEST_CASE_METHOD(Holding, "a client that is still reclaiming is not cut off, until a second lease has passed") {
    server.crash_and_restart();
    server.pass(lease - 1s);
    come_back();
    for (auto waited = lease - 1s; waited < 2 * lease; waited += 1s) {
        REQUIRE(status_of(reclaim()) == Status::ok);
        server.pass(1s);
    }
    CHECK_FALSE(server.in_grace());
}

// RFC 8881 8.4.3
TEST_CASE_METHOD(Holding, "a client cannot reclaim what another may have held meanwhile") {
    SECTION("its lease ran out") {
        server.pass(lease + 1s);
    }
    SECTION("it missed a grace period") {
        server.crash_and_restart();
        server.pass(lease);
    }
    SECTION("it had not finished when a grace period ended") {
        server.crash_and_restart();
        come_back();
        must(reclaim_open(*host, opened.file));
        server.pass(lease / 2);
        host->renew();
        server.pass(lease / 2);
        host->renew();
        server.pass(2s);
    }
    REQUIRE(rival_locks() == Status::ok);

    server.write_file("second");
    NfsClient keeps_grace_going(server);
    must(keeps_grace_going.open("second"));
    server.crash_and_restart();
    REQUIRE(server.in_grace());
    come_back();
    CHECK(status_of(reclaim()) == Status::no_grace);
}

TEST_CASE_METHOD(Holding, "a delegation is safe during grace, and can be reclaimed") {
    server.write_file("shared");
    NfsClient reader(server, {.owner = "reader"});
    const Opened shared = must(reader.open("shared", share::read));
    REQUIRE(must(host->open("shared", share::read | share::want_read_delegation)).delegation.type ==
            DelegationType::read);
    server.crash_and_restart();

    NfsClient early(server, {.owner = "reader", .reclaiming = true});
    must(reclaim_open(early, shared.file, share::read));
    must(early.call(ReclaimComplete{}));
    CHECK(early.status(shared.file, SetAttr{anonymous_stateid, mode_value(0600)}) == Status::grace);
    CHECK(early.status(early.find(), Remove{"shared"}) == Status::grace);

    come_back();
    const OpenDelegation again = must(reclaim_open(*host, shared.file, share::read, DelegationType::read)).delegation;
    CHECK((again.type == DelegationType::read && !again.recalled));
}

TEST_CASE_METHOD(Holding, "a client that has not learnt of a revocation cannot reclaim") {
    server.write_file("shared");
    const Opened shared = must(host->open("shared", share::read | share::want_read_delegation));
    REQUIRE_FALSE(open_locally(server, "shared", O_WRONLY));
    host->next_callback<CbRecall>();
    server.pass(lease);
    REQUIRE(test_stateid(*host, shared.delegation.stateid) == Status::deleg_revoked);

    const bool acknowledged = GENERATE(false, true);
    if (acknowledged) must(host->call(FreeStateid{shared.delegation.stateid}));
    server.pass(2s);
    server.crash_and_restart();
    come_back();
    CHECK(status_of(reclaim()) == (acknowledged ? Status::ok : Status::no_grace));
}

}  // namespace
}  // namespace sluice::nfs4::protocol_test
