#include "tests/nfs4/protocol.h"
#include "tests/support/allocations.h"

namespace sluice::nfs4::protocol_test {
namespace {

/// Any bytes in the place of an operation's arguments.
template <Op number>
struct Raw {
    static constexpr Op op = number;
    Bytes arguments;
    static void fields(xdr::Encoder& io, const Raw& self) { io.append(self.arguments); }
};

/// On a slot that the client's own calls leave alone.
Sequence sequence_of(const NfsClient& client, std::uint32_t number, bool cache_this = true) {
    return {client.session.granted().session, number, 7, 7, cache_this};
}

CreateSession session_request(const ExchangeIdResult& identity, std::uint32_t message_bytes = 4096) {
    const ChannelAttributes channel{0, message_bytes, message_bytes, message_bytes / 2, 8, 4};
    return {.client = identity.client, .sequence = identity.sequence, .fore = channel, .back = channel};
}

std::string whole_reply(client::Results results) {
    return std::string(text_of(results.decoder().rest()));
}

TEST_CASE("a COMPOUND needs a known minor version and starts with SEQUENCE") {
    NfsServer server;
    NfsClient client(server);
    client::Channel channel = server.connect();

    CHECK(server.connect(0).run(PutRootFh{}).status() == Status::minor_vers_mismatch);
    CHECK(server.connect(3).run(PutRootFh{}).status() == Status::minor_vers_mismatch);
    CHECK(channel.run(PutRootFh{}).status() == Status::op_not_in_session);
    CHECK(channel.run(ExchangeId{.owner = "x"}, PutRootFh{}).status() == Status::not_only_op);
    CHECK(client.status(PutRootFh{}, sequence_of(client, 1)) == Status::sequence_pos);
    CHECK(client.status(Raw<Op{2}>{}) == Status::op_illegal);
    CHECK(client.status(Raw<Op::renew>{}) == Status::notsupp);
    CHECK(client.status(Raw<Op::lookup>{}) == Status::badxdr);
    CHECK(client.status(GetFh{}) == Status::nofilehandle);
    CHECK(NfsClient(server, {}, 1).status(PutRootFh{}, Seek{}) == Status::op_illegal);
}

TEST_CASE("a retried call is answered from the reply cache and not run again") {
    NfsServer server;
    NfsClient client(server);
    const Handle folder = client.find();
    const Create make{FileType::directory, "new"};
    client::Channel channel = server.connect();

    SECTION("even on a new connection") {
        const std::string first = whole_reply(channel.run(sequence_of(client, 1), folder, make));
        REQUIRE(std::filesystem::remove(server.path("new")));
        channel = server.connect();
        CHECK(whole_reply(channel.run(sequence_of(client, 1), folder, make)) == first);
    }
    SECTION("or refused if it was not cached") {
        REQUIRE(channel.run(sequence_of(client, 1, false), folder, make).status() == Status::ok);
        REQUIRE(std::filesystem::remove(server.path("new")));
        CHECK(channel.run(sequence_of(client, 1, false), folder, make).status() == Status::retry_uncached_rep);
    }
    SECTION("but another user gets nothing from it") {
        REQUIRE(channel.run(sequence_of(client, 1), folder, GetFh{}).status() == Status::ok);
        channel.act_as(4242, 4242);
        CHECK(channel.run(sequence_of(client, 1), folder, make).status() == Status::seq_false_retry);
    }
    CHECK_FALSE(server.has("new"));
}

TEST_CASE("a retry that overtakes its original waits for that reply") {
    NfsServer server;
    server.write_file("file");
    NfsClient holder(server);
    NfsClient client(server);
    const Opened held = must(holder.open("file", share::read | share::want_read_delegation));
    const Handle folder = client.find();

    std::array channels{server.connect(), server.connect()};
    for (client::Channel& channel : channels) {
        must(channel.submit(channel.begin().add(sequence_of(client, 1), folder, Remove{"file"})));
        REQUIRE_FALSE(channel.poll({}));
    }
    holder.next_callback<CbRecall>();
    must(holder.call(held.file, DelegReturn{held.delegation.stateid}));
    for (client::Channel& channel : channels) CHECK(must(channel.receive()).results.status() == Status::ok);
}

TEST_CASE("SEQUENCE checks the session, the slot and the order") {
    NfsServer server;
    NfsClient client(server);
    client::Channel channel = server.connect();
    Sequence forged = sequence_of(client, 1);
    forged.session.back() ^= std::byte{1};

    CHECK(channel.run(forged).status() == Status::badsession);
    CHECK(channel.run(Sequence{client.session.granted().session, 1, 100'000}).status() == Status::badslot);
    CHECK(channel.run(sequence_of(client, 0)).status() == Status::seq_misordered);
    CHECK(channel.run(sequence_of(client, 2)).status() == Status::seq_misordered);
    CHECK(channel.run(sequence_of(client, 1)).status() == Status::ok);
    CHECK(channel.run(sequence_of(client, 2)).status() == Status::ok);
    CHECK(channel.run(sequence_of(client, 1)).status() == Status::seq_misordered);
}

TEST_CASE("a session keeps to the sizes that it negotiated") {
    NfsServer server;
    server.write_file("file", std::string(8192, 'x'));
    const Handle file = NfsClient(server).find("file");
    client::Channel channel = server.connect();
    const SessionId id = must(channel.call(session_request(must(channel.call(ExchangeId{.owner = "x"}))))).session;
    const PutRootFh root;

    const std::string large(5000, 'n');
    CHECK(channel.run(Sequence{id, 1}, root, Lookup{large}).status() == Status::req_too_big);
    CHECK(channel.run(Sequence{id, 1}, root, root, root, root, root, root, root, root).status() ==
          Status::too_many_ops);

    const TestStateid many{std::vector<Stateid>(200)};
    const Read read{anonymous_stateid, 0, 8192};
    const std::size_t shortened = must(channel.call(Sequence{id, 1}, file, read)).data.bytes.size();
    CHECK((shortened > 3900 && shortened < 4096));
    CHECK(channel.run(Sequence{id, 2}, file, Read{anonymous_stateid, 0, 3500}, many).status() == Status::rep_too_big);
    CHECK(channel.run(Sequence{id, 3, 0, 0, true}, file, Read{anonymous_stateid, 0, 1500}, many).status() ==
          Status::rep_too_big_to_cache);
}

TEST_CASE("a client gets no more slots, operations or sessions than the bounds") {
    NfsServer server;
    client::Channel channel = server.connect();
    CreateSession request = session_request(must(channel.call(ExchangeId{.owner = "greedy"})), UINT32_MAX);
    request.fore.slots = request.fore.max_operations = UINT32_MAX;

    const CreateSessionResult first = must(channel.call(request));
    CHECK(first.fore.slots <= state::limits::slots_per_session);
    CHECK(first.fore.max_operations == state::limits::operations_per_compound);
    CHECK(first.fore.max_cached_response_bytes == state::limits::cached_reply_bytes);
    CHECK(first.fore.max_request_bytes < 2 * mebibyte);
    CHECK(must(channel.call(request)).session == first.session);

    for (std::size_t made = 1; made < state::limits::sessions_per_client; ++made) {
        ++request.sequence;
        must(channel.call(request));
    }
    ++request.sequence;
    CHECK(channel.run(request).status() == Status::nospc);
    must(channel.call(DestroySession{first.session}));
    CHECK(channel.run(request).status() == Status::ok);
}

TEST_CASE("a client that fills its slots is offered more") {
    NfsServer server;
    NfsClient client(server, {.slots = 8});
    client::Channel channel = server.connect();
    const SequenceResult offer = must(channel.call(sequence_of(client, 1)));
    REQUIRE(offer.target_highest_slot > 7);
    CHECK(channel.run(Sequence{offer.session, 1, offer.target_highest_slot}).status() == Status::ok);
}

TEST_CASE("a session takes a bounded number of connections") {
    NfsServer server;
    NfsClient client(server);
    std::vector<client::Channel> channels;
    while (channels.size() + 1 < state::limits::connections_per_session) {
        channels.push_back(server.connect());
        must(channels.back().call(sequence_of(client, channels.size())));
    }
    CHECK(server.connect().run(sequence_of(client, channels.size() + 1)).status() == Status::delay);
    CHECK(client.status(PutRootFh{}) == Status::ok);
}

TEST_CASE("the client's pipelined calls allocate nothing") {
    NfsServer server;
    server.write_file("file", "content");
    NfsClient client(server);
    const Handle file = client.find("file");
    const auto allocations_of_reads = [&] {
        const std::size_t before = allocations();
        for (int read = 0; read < 2000; ++read) {
            while (client.session.has_free_slot()) must(client.session.send(0, file, Read{anonymous_stateid, 0, 9}));
            must(client.finish().read<PutFh, Read>());
        }
        return allocations() - before;
    };
    allocations_of_reads();
    CHECK(allocations_of_reads() == 0);
}

TEST_CASE("client IDs follow their owner") {
    NfsServer server;
    server.write_file("file");
    NfsClient client(server, {.owner = "host"});
    const Opened opened = must(client.open("file", share::both, share::both));
    client::Channel channel = server.connect();

    SECTION("the same incarnation gets the same ID") {
        CHECK(must(channel.call(ExchangeId{.owner = "host"})).client == client.session.client_id());
    }
    SECTION("another user cannot take the name") {
        channel.act_as(4242, 4242);
        CHECK(channel.run(ExchangeId{.owner = "host"}).status() == Status::clid_inuse);
    }
    SECTION("a restarted client loses its state once it has a session") {
        const auto identity = must(channel.call(ExchangeId{Verifier{std::byte{1}}, "host"}));
        CHECK(test_stateid(client, opened.stateid) == Status::ok);
        must(channel.call(session_request(identity)));
        CHECK(client.status(PutRootFh{}) == Status::badsession);
        CHECK(status_of(NfsClient(server).open("file")) == Status::ok);
    }
    SECTION("a stranger's connection cannot end it") {
        CHECK(channel.run(DestroySession{client.session.granted().session}).status() ==
              Status::conn_not_bound_to_session);
        CHECK(channel.run(DestroyClientId{client.session.client_id()}).status() == Status::clientid_busy);
    }
    SECTION("closing it leaves nothing") {
        REQUIRE(client.close(opened) == Status::ok);
        must(client.session.close());
        CHECK(server.nfs().clients().empty());
    }
}

std::vector<std::vector<std::byte>> sample_compounds(NfsClient& client) {
    const Handle folder = client.find();
    const Opened opened = must(client.open("victim"));
    const Stateid stateid{0, opened.stateid.other};
    const Values mode = mode_value(0644);
    const Values acl({Attribute::acl}, std::vector{Ace{Ace::Type::allow, 0, 7, "EVERYONE@"}});
    const auto encode = [](const auto&... operations) {
        xdr::HeapStorage storage;
        xdr::Encoder encoder({}, &storage);
        encoder(static_cast<std::uint32_t>(1 + sizeof...(operations)));
        (encoder(operations.op, operations), ...);
        return std::vector(encoder.written().begin(), encoder.written().end());
    };
    const Bitmap some{Attribute::type, Attribute::size, Attribute::acl, Attribute::filehandle, Attribute::owner};
    const Bytes data = bytes_of("some data");
    return {
        encode(folder, Lookup{"victim"}, GetFh{}, GetAttr{some}, Access{0xff}, Verify{mode}, SecinfoNoName{}),
        encode(folder, ReadDir{0, {}, 4096, 4096, some}, LookupParent{}, ReadDir{0, {}, 4096, 4096, some}),
        encode(folder, creating(client.open_request("a"), CreateMode::exclusive_with_attributes, mode),
               OpenDowngrade{current_stateid, 0, share::read}, Close{0, current_stateid}),
        encode(folder, SaveFh{}, Create{FileType::symlink, "b", {}, "a"}, ReadLink{}, RestoreFh{}, Rename{"b", "c"},
               Remove{"c"}),
        encode(opened.file, Write{stateid, 3, Stability::unstable, {data}}, Read{stateid, 1, 64},
               ReadPlus{stateid, 0, 9}, Seek{stateid}, Deallocate{stateid, 1, 1}, IoAdvise{stateid}),
        encode(opened.file, client.lock_request(opened, LockType::write, 1, 9),
               Unlock{LockType::write, 0, current_stateid, 2, 2}, LockTest{LockType::read, 0, 4},
               TestStateid{{stateid}}),
        encode(opened.file, SetAttr{stateid, acl}, SetXattr{{}, "k", data}, ListXattrs{0, 99}, GetXattr{"k"}),
        encode(opened.file, LayoutGet{false, LayoutType::files, IoMode::read, 0, 1, 1, stateid, 4096}),
        encode(ExchangeId{.owner = "x"}, session_request({}), BackchannelCtl{1, {{rpc::Flavor::sys}}}),
    };
}

void mutate(std::vector<std::byte>& message, std::mt19937_64& random) {
    constexpr std::array<std::uint32_t, 8> awkward{0, 1, 2, 255, 256, INT32_MAX, 1U << 31U, UINT32_MAX};
    const std::size_t word = random() % (message.size() / xdr::unit) * xdr::unit;
    xdr::Encoder place{MutableBytes(message).subspan(word)};
    switch (random() % 4) {
        case 0: message.resize(word + xdr::unit); break;
        case 1: place(awkward[random() % awkward.size()]); break;
        case 2: place(static_cast<std::uint32_t>(random() % 80)); break;
        default: message[word + random() % xdr::unit] ^= std::byte{1} << (random() % 8);
    }
}

TEST_CASE("damaged COMPOUNDs are answered, and another client carries on") {
    SEEDED_RANDOM(random);
    NfsServer server;
    server.write_file("victim");
    NfsClient bystander(server);
    const Opened kept = must(bystander.open(bystander.find_export("other"), creating(bystander.open_request("kept"))));
    NfsClient client(server);
    const auto samples = sample_compounds(client);
    client::Channel channel = server.connect();

    std::set<Status> seen;
    Sequence sequence = sequence_of(client, 1, false);
    for (int round = 0; round < 3000; ++round) {
        std::vector<std::byte> message = samples[random() % samples.size()];
        for (std::size_t count = 1 + random() % 3; count > 0; --count) mutate(message, random);
        xdr::Encoder& call =
            channel.requester().begin({{}, rpc_program, rpc_version, compound_procedure, channel.credential()});
        call(std::string_view{}, 2U);
        call.append(Bytes(message).first(xdr::unit));
        call(Op::sequence, sequence);
        call.append(Bytes(message).subspan(xdr::unit));
        REQUIRE(channel.requester().submit({}));
        client::Results results = must(channel.receive()).results;
        if (results.read<Sequence>()) ++sequence.sequence;
        seen.insert(results.status());

        if (round % 100 != 0) continue;
        const std::string text = std::to_string(round);
        REQUIRE(bystander.write(kept.file, kept.stateid, text) == Status::ok);
        REQUIRE(must(bystander.read(kept.file, kept.stateid)) == text);
    }
    CHECK(seen.size() > 10);
    CHECK(*seen.rbegin() < Status::would_block);
    CHECK_FALSE(seen.contains(Status::serverfault));
}

}  // namespace
}  // namespace sluice::nfs4::protocol_test
