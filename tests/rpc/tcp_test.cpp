#include <netinet/tcp.h>
#include <rpc/rpc.h>
#include <sys/resource.h>

#include <latch>
#include <map>
#include <random>
#include <thread>

#include "base/unique_fd.h"
#include "tests/support/catch.h"
#include "transport/rpc/callback_source.h"
#include "transport/rpc/header_codec.h"
#include "transport/tcp/listener.h"
#include "transport/tcp/requester.h"
#include "transport/tcp/socket.h"

namespace sluice {
namespace {

using namespace std::chrono_literals;
using rpc::Outcome;

constexpr std::uint32_t program = 0x20000099;
constexpr std::uint32_t last_fragment = 0x80000000;

/// All but the last three answer with their argument, by different routes.
enum Procedure : std::uint32_t {
    echo = 1,
    on_worker,
    briefly,
    parked,
    stuck,
    call_back,
    mebibyte_reply,
    cold_read,
    weak
};

/// Has one callback, and keeps the number that it is answered with.
struct OneCallback final : rpc::CallbackSource {
    std::optional<Duration> draw(rpc::ConnectionId /*connection*/, rpc::Xid xid, Want /*want*/,
                                 xdr::Encoder& message) override {
        if (std::exchange(drawn, true)) return std::nullopt;
        rpc::encode_call(message, {xid, program, 1, echo});
        return Duration{};
    }
    void answered(rpc::ConnectionId /*connection*/, rpc::Xid /*xid*/, Result<xdr::Decoder> results) override {
        answer = results->read<std::uint32_t>();
        finished.count_down();
    }
    void connection_lost(rpc::ConnectionId /*connection*/) override {}
    [[nodiscard]] std::size_t queued() const override { return 0; }

    bool drawn = false;
    std::uint32_t answer = 0;
    std::latch finished{1};
};

struct Echo final : rpc::Service {
    Outcome serve(rpc::Call& call, Blocking blocking) override {
        const std::uint32_t procedure = call.header.procedure;
        const bool on_reactor = blocking == Blocking::forbidden;
        if (procedure > weak) return Outcome::no_such_procedure;
        if (procedure == weak) return Outcome::credential_too_weak;
        if (procedure == on_worker && on_reactor) return Outcome::needs_worker;
        if ((procedure == briefly || procedure == stuck) && on_reactor) return Outcome::needs_worker_briefly;
        if (procedure == cold_read) {
            // Like a READ, it takes its buffer before it finds that it must wait.
            const std::size_t start = call.reply.position();
            call.reply(Bytes(filler));
            if (!on_reactor || !call.reply.ok()) return Outcome::replied;
            call.reply.rewind(start);
            return Outcome::needs_worker;
        }
        if (procedure == briefly) brief_worker = std::this_thread::get_id();
        if (procedure == stuck) unstick.wait();
        if (procedure == call_back) call.connection->attach(callback);
        if (procedure == parked && !call.progress) {
            if (on_reactor) return Outcome::needs_worker;
            call.progress = std::make_unique<rpc::Attachment>();
            call.resume();
            return Outcome::parked;
        }
        call.progress.reset();
        const auto data = call.arguments.read<Bytes>();
        if (!call.arguments.ok()) return Outcome::garbage_arguments;
        call.reply(procedure == mebibyte_reply ? Bytes(filler) : data);
        return Outcome::replied;
    }

    std::latch unstick{1};
    std::atomic<std::thread::id> brief_worker;
    std::vector<std::byte> filler{mebibyte};
    std::shared_ptr<OneCallback> callback = std::make_shared<OneCallback>();
};

std::vector<std::byte> call_message(std::uint32_t xid, std::uint32_t procedure, std::string_view data = "") {
    return xdr::encode(xid, 0U, 2U, program, 2U, procedure, 0U, 0U, 0U, 0U, data);
}

std::vector<std::byte> record(Bytes message, std::uint32_t flag = last_fragment) {
    auto bytes = xdr::encode(static_cast<std::uint32_t>(message.size()) | flag);
    bytes.insert(bytes.end(), message.begin(), message.end());
    return bytes;
}

/// A server with two reactors, which either have threads or are turned by the test.
struct Rig {
    explicit Rig(const tcp::Limits& limits = {}, rpc::ConnectionLimits connections = {})
        : server({&first, &second}, workers, std::move(connections)),
          listener(server, *Address::parse("127.0.0.1:0"), limits) {
        server.add_program(program, 2, service);
        server.add_program(program, 3, service);
    }

    ~Rig() {
        first.stop();
        second.stop();
        threads.clear();
        server.drain();
    }

    void start_threads() {
        for (Reactor* reactor : {&first, &second}) threads.emplace_back([reactor] { reactor->run(); });
    }

    void settle() {
        while (first.turn() || second.turn()) continue;
    }

    void pass(std::chrono::seconds time) {
        for (; time > 0s; --time) {
            clock.advance(1s);
            settle();
        }
    }

    [[nodiscard]] UniqueFd dial(int host = 1) const {
        UniqueFd socket(::socket(AF_INET, SOCK_STREAM, 0));
        const Address source = *Address::parse("127.0.0." + std::to_string(host));
        REQUIRE(bind(socket.get(), source.with_port(0).raw(), source.raw_size()) == 0);
        const Address address = listener.address();
        tcp::set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
        REQUIRE(connect(socket.get(), address.raw(), address.raw_size()) == 0);
        return socket;
    }

    /// Stops early if the server closes the connection.
    void send(const UniqueFd& socket, Bytes bytes) {
        while (!bytes.empty()) {
            const ssize_t count = ::send(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
            if (count < 0 && errno != EAGAIN) return;
            bytes = bytes.subspan(std::max<ssize_t>(count, 0));
            settle();
        }
    }

    /// Empty if the server has closed the connection.
    std::vector<std::byte> receive(const UniqueFd& socket, std::size_t size) {
        std::vector<std::byte> bytes(size);
        for (std::size_t filled = 0; filled < size;) {
            const ssize_t count = recv(socket.get(), bytes.data() + filled, size - filled, MSG_DONTWAIT);
            if (count == 0 || (count < 0 && errno != EAGAIN)) return {};
            filled += std::max<ssize_t>(count, 0);
            if (count < 0) clock.advance(time_per_wait);
            settle();
        }
        return bytes;
    }

    std::vector<std::byte> receive_record(const UniqueFd& socket) {
        return receive(socket, xdr::Decoder(receive(socket, 4)).read<std::uint32_t>() & ~last_fragment);
    }

    bool answers(const UniqueFd& socket) {
        send(socket, record(call_message(1, echo)));
        return rpc::decode_reply(receive_record(socket)).has_value();
    }

    ManualClock clock;
    Duration time_per_wait{};
    Reactor first{clock};
    Reactor second{clock};
    Echo service;
    WorkerPool workers{4};
    rpc::Server server;
    tcp::Listener listener;
    std::vector<std::jthread> threads;
};

std::string pattern(std::size_t size, unsigned salt) {
    std::string text(size, static_cast<char>('a' + salt % 26));
    for (std::size_t i = 0; i < size; i += 97) text[i] = static_cast<char>('A' + (i + salt) % 26);
    return text;
}

bool_t long_string(XDR* stream, char** text) {
    return xdr_string(stream, text, mebibyte);
}

TEST_CASE("libtirpc's client is served, and understands each refusal") {
    Rig rig;
    rig.start_threads();
    const auto attempt = [&](std::uint32_t number, std::uint32_t version, std::uint32_t procedure, bool argue = true) {
        Address address = rig.listener.address();
        const UniqueFd socket = rig.dial();
        const netbuf name{address.raw_size(), address.raw_size(), const_cast<sockaddr*>(address.raw())};
        // A small send buffer makes libtirpc cut the call into many fragments.
        CLIENT* client = clnt_vc_create(socket.get(), &name, number, version, 1000, 1000);
        std::string text = pattern(300'001, 1);
        char* sent = text.data();
        char* echoed = nullptr;
        const auto string = reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(long_string));
        const auto nothing = reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(xdr_void));
        clnt_call(client, procedure, argue ? string : nothing, &sent, procedure == 0 ? nothing : string, &echoed,
                  (timeval{60, 0}));
        rpc_err error{};
        clnt_geterr(client, &error);
        if (error.re_status == RPC_SUCCESS && procedure != 0) CHECK((text == echoed));
        xdr_free(string, &echoed);
        clnt_destroy(client);
        return error;
    };
    for (const std::uint32_t procedure : {0U, 1U, 2U, 3U, 4U})
        CHECK(attempt(program, 2, procedure).re_status == RPC_SUCCESS);
    CHECK(attempt(program + 1, 2, echo).re_status == RPC_PROGUNAVAIL);
    CHECK(attempt(program, 2, 99).re_status == RPC_PROCUNAVAIL);
    CHECK(attempt(program, 2, echo, false).re_status == RPC_CANTDECODEARGS);
    CHECK(attempt(program, 2, weak).re_why == AUTH_TOOWEAK);
    const rpc_err mismatch = attempt(program, 4, echo);
    CHECK((mismatch.re_status == RPC_PROGVERSMISMATCH && mismatch.re_vers.low == 2 && mismatch.re_vers.high == 3));
}

TEST_CASE("a bad RPC header gets the protocol's answer, and the connection carries on") {
    Rig rig;
    const UniqueFd socket = rig.dial();
    const auto answer_to = [&](const auto&... fields) {
        rig.send(socket, record(xdr::encode(7U, 0U, fields...)));
        return rig.receive_record(socket);
    };
    const auto denied = [](auto... why) { return xdr::encode(7U, 1U, 1U, why...); };
    const std::vector<std::uint32_t> too_many_groups(17);
    const auto identity = xdr::encode(0U, std::string_view("host"), 0U, 0U, too_many_groups);
    CHECK(answer_to(3U, program, 2U, 1U, 0U, 0U, 0U, 0U) == denied(0U, 2U, 2U));
    CHECK(answer_to(2U, program, 2U, 1U, 6U, 0U, 0U, 0U) == denied(1U, 1U));
    CHECK(answer_to(2U, program, 2U, 1U, 1U, Bytes(identity), 0U, 0U) == denied(1U, 1U));
    CHECK(answer_to(2U, program, 2U, 1U, 1U, UINT32_MAX) == denied(1U, 1U));
    CHECK(answer_to(2U, program, 2U, 1U, 0U, 0U) == denied(1U, 3U));
    rig.send(socket, record(xdr::encode(7U, 1U, 0U)));
    CHECK(rig.answers(socket));
}

TEST_CASE("a stream that is not RPC loses only its own connection") {
    const auto bytes = GENERATE(xdr::encode(UINT32_MAX), xdr::encode(0x47455420U), record(xdr::encode(1U)),
                                record(xdr::encode(1U, 2U, 2U)), xdr::encode(last_fragment));
    Rig rig;
    const UniqueFd bystander = rig.dial();
    const UniqueFd socket = rig.dial();
    rig.send(socket, bytes);
    CHECK(rig.receive(socket, 1).empty());
    CHECK(rig.answers(bystander));
}

TEST_CASE("fragments cannot add up to more than the largest record") {
    Rig rig;
    const UniqueFd socket = rig.dial();
    for (int i = 0; i < 3; ++i) rig.send(socket, record(bytes_of(pattern(400'000, 0)), 0));
    CHECK(rig.receive(socket, 1).empty());
}

TEST_CASE("records survive any cutting into fragments and packets") {
    const unsigned seed = GENERATE(range(0, 20));
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto up_to = [&](std::size_t most) { return std::min<std::size_t>(most, random() % (2U << random() % 19)); };
    std::vector<std::string> texts;
    std::vector<std::byte> stream;
    for (unsigned xid = 0; xid < 12; ++xid) {
        const auto message = call_message(xid, echo, texts.emplace_back(pattern(up_to(100'000), xid)));
        for (Bytes rest = message; !rest.empty();) {
            const std::size_t size = up_to(rest.size());
            const auto fragment = record(rest.first(size), size == rest.size() ? last_fragment : 0);
            stream.insert(stream.end(), fragment.begin(), fragment.end());
            rest = rest.subspan(size);
        }
    }
    Rig rig;
    const UniqueFd socket = rig.dial();
    for (Bytes rest = stream; !rest.empty();) {
        const std::size_t size = up_to(rest.size());
        rig.send(socket, rest.first(size));
        rest = rest.subspan(size);
    }
    shutdown(socket.get(), SHUT_WR);
    for (const std::string& text : texts) {
        const auto reply = rig.receive_record(socket);
        CHECK((rpc::decode_reply(reply).value().read<std::string_view>() == text));
    }
    CHECK(rig.receive(socket, 1).empty());
}

TEST_CASE("every pipelined call gets its own reply, by whatever route it is served") {
    const unsigned seed = GENERATE(range(0, 3));
    CAPTURE(seed);
    std::mt19937 random(seed);
    Rig rig({.calls = 16});
    rig.start_threads();
    const auto requester = tcp::connect(rig.listener.address()).value();
    std::map<rpc::Xid, std::string> expected;
    for (unsigned sent = 0; sent < 1500 || !expected.empty();) {
        for (; sent < 1500 && expected.size() < 64; ++sent) {
            const std::string text = pattern(sent % 100 == 0 ? mebibyte : random() % (4U << random() % 15), sent);
            requester->begin({{}, program, 2, echo + static_cast<std::uint32_t>(random() % 4)})(std::string_view(text));
            expected[requester->submit({}).value()] = text;
        }
        auto reply = requester->poll(60s).value();
        REQUIRE((reply.results.value().read<std::string_view>() == expected.extract(reply.xid).mapped()));
    }
    CHECK(requester->poll(0ms).error() == std::errc::timed_out);
    const rpc::Ledger ledger = rig.server.connections().at(0);
    CHECK(ledger.calls.served == 1500);
    CHECK(ledger.calls.peak <= 16);
}

TEST_CASE("a reply does not wait for a brief call that turns out to be slow") {
    Rig rig;
    rig.time_per_wait = 1us;
    const UniqueFd socket = rig.dial();
    auto calls = record(call_message(1, briefly));
    for (const std::byte byte : record(call_message(2, stuck))) calls.push_back(byte);
    rig.send(socket, calls);
    CHECK(rpc::read_preamble(rig.receive_record(socket))->xid == rpc::Xid{1});
    rig.service.unstick.count_down();
    CHECK(rpc::read_preamble(rig.receive_record(socket))->xid == rpc::Xid{2});
}

TEST_CASE("the brief calls of two reactors do not meet on one worker") {
    Rig rig;
    const auto worker_of = [&](const UniqueFd& socket) {
        rig.send(socket, record(call_message(1, briefly)));
        REQUIRE(rpc::decode_reply(rig.receive_record(socket)));
        return rig.service.brief_worker.load();
    };
    const std::array sockets{rig.dial(), rig.dial()};
    CHECK(worker_of(sockets[0]) != worker_of(sockets[1]));
}

TEST_CASE("a callback and its answer share the connection with calls") {
    Rig rig;
    rig.start_threads();
    const auto requester = tcp::connect(rig.listener.address()).value();
    requester->on_callback([](const rpc::CallHeader&, xdr::Decoder&, xdr::Encoder& reply) { reply(42U); });
    for (int i = 0; i < 3; ++i) {
        requester->begin({{}, program, 2, call_back})(0U);
        REQUIRE(requester->submit({}));
        REQUIRE(requester->poll(60s).value().results);
    }
    rig.service.callback->finished.wait();
    CHECK(rig.service.callback->answer == 42);
    CHECK_FALSE(rig.server.connections().at(0).callbacks.budget);
}

TEST_CASE("a requester reports a refused or lost connection") {
    auto rig = std::make_unique<Rig>();
    const Address address = rig->listener.address();
    const auto requester = tcp::connect(address).value();
    rig->settle();
    rig.reset();
    CHECK(requester->poll(60s).error() == std::errc::connection_reset);
    requester->begin({});
    CHECK_FALSE(requester->submit({}));
    CHECK(tcp::connect(address).error() == std::errc::connection_refused);
}

TEST_CASE("silent, half-sent and never-read connections are timed out, and idle ones are not") {
    Rig rig;
    const UniqueFd idle = rig.dial();
    const UniqueFd silent = rig.dial();
    const UniqueFd half_sent = rig.dial();
    const UniqueFd never_read = rig.dial();
    REQUIRE(rig.answers(idle));
    rig.send(half_sent, xdr::encode(last_fragment | 1'000'000U, 1U));
    for (unsigned xid = 0; xid < 200; ++xid) rig.send(never_read, record(call_message(xid, mebibyte_reply)));
    CHECK(rig.listener.buffer_bytes_in_use() < 3 * mebibyte);

    rig.pass(55s);
    CHECK(rig.server.connections().size() == 4);
    rig.send(half_sent, xdr::encode(0U));
    rig.pass(20s);
    CHECK(rig.receive(half_sent, 1).empty());
    rig.pass(120s);
    CHECK(rig.server.connections().size() == 1);
    CHECK(rig.listener.buffer_bytes_in_use() == 0);
    CHECK(rig.answers(idle));
}

TEST_CASE("a peer may vanish at any step of a call or its reply") {
    Rig rig;
    const UniqueFd bystander = rig.dial();
    const Procedure route = GENERATE(echo, on_worker, parked, mebibyte_reply);
    const auto call = record(call_message(1, route, pattern(40, 0)));
    // Past the end of the call, each further step takes more of the reply.
    for (std::size_t step = 0; step <= call.size() + 10; ++step) {
        const UniqueFd socket = rig.dial();
        rig.send(socket, Bytes(call).first(std::min(step, call.size())));
        if (step > call.size()) rig.receive(socket, (step - call.size()) * (route == mebibyte_reply ? 100'000 : 7));
        const linger reset{.l_onoff = static_cast<int>(step % 2), .l_linger = 0};
        REQUIRE(setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset) == 0);
    }
    CHECK(rig.answers(bystander));
    // A call may still be on a worker.
    const auto patience = std::chrono::steady_clock::now() + 30s;
    while (rig.server.connections().size() > 1 || rig.listener.buffer_bytes_in_use() > 0) {
        REQUIRE(std::chrono::steady_clock::now() < patience);
        rig.pass(1s);
    }
}

TEST_CASE("connections that sit on all the memory make way for one that needs it") {
    Rig rig({.buffer_bytes = 16 * mebibyte});
    const auto large = record(call_message(1, on_worker, pattern(mebibyte, 0)));
    std::vector<UniqueFd> hoarders;
    for (int i = 0; i < 12; ++i) rig.send(hoarders.emplace_back(rig.dial(2 + i)), Bytes(large).first(200'000));
    REQUIRE(rig.listener.buffer_bytes_in_use() > 12 * mebibyte);

    const UniqueFd socket = rig.dial();
    CHECK(rig.answers(socket));
    rig.send(socket, Bytes(large).first(100'000));
    rig.pass(4s);
    rig.send(socket, Bytes(large).subspan(100'000));
    CHECK(rig.receive_record(socket).size() > mebibyte);
}

TEST_CASE("a host that keeps large records trickling leaves memory for the others") {
    Rig rig({.buffer_bytes = 16 * mebibyte});
    const auto large = record(call_message(1, echo, pattern(mebibyte, 0)));
    constexpr std::size_t step = 70 * kibibyte;
    std::vector<UniqueFd> hoarders(24);
    for (UniqueFd& hoarder : hoarders) hoarder = rig.dial(2);
    for (std::size_t round = 0; round < 5; ++round) {
        for (const UniqueFd& hoarder : hoarders) {
            std::ignore = ::send(hoarder.get(), &large[round * step], step, MSG_DONTWAIT | MSG_NOSIGNAL);
            rig.settle();
        }
        rig.pass(1s);
        REQUIRE(rig.listener.buffer_bytes_in_use() > 7 * mebibyte);
        REQUIRE(rig.listener.buffer_bytes_in_use() < 12 * mebibyte);
        const UniqueFd socket = rig.dial();
        rig.send(socket, large);
        CHECK(rig.receive_record(socket).size() > mebibyte);
    }
}

TEST_CASE("half-received records that fill their host's share are finished, and others keep their time") {
    Rig rig({.buffer_bytes = 16 * mebibyte});
    const auto large = record(call_message(1, mebibyte_reply, pattern(600 * kibibyte, 0)));
    constexpr std::size_t head = 14 * kibibyte;
    const UniqueFd dawdler = rig.dial();
    const auto small = record(call_message(1, echo));
    rig.send(dawdler, Bytes(small).first(8));
    std::vector<UniqueFd> sockets(36);
    for (UniqueFd& socket : sockets) rig.send(socket = rig.dial(2), Bytes(large).first(head));
    REQUIRE(rig.listener.buffer_bytes_in_use() > 8 * mebibyte);

    rig.send(sockets[0], Bytes(large).subspan(head));
    CHECK(rig.receive_record(sockets[0]).size() > mebibyte);
    rig.pass(10s);
    rig.send(dawdler, Bytes(small).subspan(8));
    CHECK_FALSE(rig.receive_record(dawdler).empty());
}

TEST_CASE("pipelined large reads wait for memory and none fails") {
    constexpr std::uint32_t reads = 40;
    Rig rig({.buffer_bytes = 16 * mebibyte});
    const UniqueFd socket = rig.dial();
    std::vector<std::byte> calls;
    for (std::uint32_t xid = 0; xid < reads; ++xid) {
        for (const std::byte byte : record(call_message(xid, cold_read))) calls.push_back(byte);
    }
    rig.send(socket, calls);
    for (std::uint32_t count = 0; count < reads; ++count) REQUIRE(rig.receive_record(socket).size() > mebibyte);
}

TEST_CASE("idle connections hold no buffers, and are spread over the reactors") {
    Rig rig;
    std::vector<UniqueFd> sockets;
    for (int i = 0; i < 200; ++i) REQUIRE(rig.answers(sockets.emplace_back(rig.dial())));
    CHECK(rig.listener.buffer_bytes_in_use() < 64 * kibibyte);
    const auto one = rig.server.admit(rig.listener.address(), rig.listener.address(), false);
    const auto other = rig.server.admit(rig.listener.address(), rig.listener.address(), false);
    CHECK(one->lane != other->lane);
    CHECK(one->peer.on_this_host);
}

TEST_CASE("connections past a limit are refused until one leaves") {
    Rig rig({}, {.total = 3, .per_host = 2});
    UniqueFd leaver = rig.dial();
    const UniqueFd stayer = rig.dial();
    CHECK_FALSE(rig.answers(rig.dial()));
    const auto foreign = rig.server.admit(*Address::parse("192.0.2.1"), rig.listener.address(), false);
    CHECK_FALSE(foreign->peer.on_this_host);
    CHECK_FALSE(rig.server.admit(*Address::parse("192.0.2.2"), rig.listener.address(), false));
    CHECK(rig.server.refused() == 2);
    leaver.reset();
    while (rig.server.connections().size() > 1) rig.settle();
    CHECK(rig.answers(rig.dial()));
}

TEST_CASE("hosts that are not listed share a part of the connections, and leave the rest") {
    const Address listed = *Address::parse("127.0.0.1");
    Rig rig({}, {.total = 4, .unlisted = 2, .per_unlisted_host = 1, .is_listed = [&](const Peer& peer) {
                     return peer.address.same_host(listed);
                 }});
    const auto admit = [&](const char* host) { return rig.server.admit(*Address::parse(host), listed, false); };
    auto first = admit("127.0.0.2");
    CHECK_FALSE(admit("127.0.0.2"));
    const auto second = admit("127.0.0.3");
    CHECK((first && second && !admit("127.0.0.4")));
    CHECK(rig.answers(rig.dial()));
    first.reset();
    CHECK(admit("127.0.0.4"));
}

TEST_CASE("a client waits out a shortage of descriptors, and the reactor does not spin on it") {
    Rig rig;
    const UniqueFd socket = rig.dial();
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlimit none{0, limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &none);
    rig.settle();
    setrlimit(RLIMIT_NOFILE, &limit);
    CHECK(rig.server.connections().empty());
    rig.pass(1s);
    CHECK(rig.answers(socket));
}

}  // namespace
}  // namespace sluice
