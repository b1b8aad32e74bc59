#include "nfs4/callback/callback_queue.h"

#include "nfs4/callback/backlog.h"
#include "tests/simulation/callback_wire.h"
#include "tests/support/catch.h"
#include "transport/rpc/callback_source.h"

namespace sluice::simulation {
namespace {

using namespace std::chrono_literals;
using namespace nfs4;
using callback::Callback;
using Want = rpc::CallbackSource::Want;
using Urgency = Callback::Urgency;

constexpr std::chrono::seconds lease{90};
constexpr std::uint32_t path_down = sequence_flag::callback_path_down | sequence_flag::callback_path_down_session;

/// A connection whose scheduler is the test.
struct Wire final : rpc::Connection {
    explicit Wire(std::uint64_t number) : own_id{number} {}
    [[nodiscard]] rpc::ConnectionId id() const override { return own_id; }
    [[nodiscard]] const Peer& peer() const override { return own_peer; }
    [[nodiscard]] bool is_open() const override { return open; }
    [[nodiscard]] std::uint32_t forward_credits() const override { return 1; }
    void close() override { open = false; }
    void attach(std::weak_ptr<rpc::CallbackSource> attached) override { source = std::move(attached); }
    void wake_callbacks() override { woken = true; }

    std::optional<ReceivedCallback> draw(Want want = Want::callback) {
        xdr::Encoder message(room);
        if (!source.lock()->draw(own_id, rpc::Xid{++last_xid}, want, message)) return std::nullopt;
        auto call = ReceivedCallback::decode(message.written());
        REQUIRE(call);
        return call;
    }

    void answer(const ReceivedCallback& call, Status status = Status::ok, Status sequence_status = Status::ok) const {
        source.lock()->answered(own_id, call.xid, rpc::decode_reply(call.reply(sequence_status, status)));
    }

    void lose() {
        close();
        source.lock()->connection_lost(own_id);
    }

    rpc::ConnectionId own_id;
    Peer own_peer;
    bool open = true;
    bool woken = false;
    std::weak_ptr<rpc::CallbackSource> source;
    std::array<std::byte, 4096> room{};
    std::uint32_t last_xid = 0;
};

struct Rig {
    explicit Rig(std::uint32_t slots = 2) { wire = open_session(session, slots); }

    std::shared_ptr<Wire> open_session(const SessionId& id, std::uint32_t slots) {
        queue->add_session(id, 1, {.max_request_bytes = 1024, .max_operations = 2, .slots = slots}, 63);
        queue->set_security(id, 1, {{.flavor = rpc::Flavor::gss}, {.flavor = rpc::Flavor::sys, .sys = {.uid = 7}}});
        return bind(id);
    }

    std::shared_ptr<Wire> bind(const SessionId& id) {
        auto fresh = std::make_shared<Wire>(++wires);
        queue->bind(id, *fresh);
        return fresh;
    }

    bool submit(std::uint32_t number, Urgency urgency = Urgency::recall, Callback extras = {}) {
        extras.operation = numbered_operation(number);
        extras.urgency = urgency;
        extras.done = [this, number](Status status, xdr::Decoder&) { outcomes.emplace_back(number, status); };
        return queue->submit(std::move(extras));
    }

    void pass(Duration time) {
        clock.advance(time);
        queue->tick();
    }

    using Outcomes = std::vector<std::pair<std::uint32_t, Status>>;
    ManualClock clock;
    Outcomes outcomes;
    std::optional<callback::CallbackQueue> queue{std::in_place, clock, lease};
    SessionId session{std::byte{1}};
    std::uint64_t wires = 0;
    std::shared_ptr<Wire> wire;
};

TEST_CASE("recalls go before notices, duplicates merge, and the unwanted are dropped") {
    Rig rig(1);
    rig.submit(1, Urgency::notice);
    rig.submit(2);
    rig.submit(3, Urgency::recall, {.still_wanted = [] { return false; }});
    rig.submit(4);
    rig.submit(2);
    std::vector<std::uint32_t> sent;
    while (const auto call = rig.wire->draw()) {
        CHECK_FALSE(rig.wire->draw());
        sent.push_back(call->number);
        CHECK(call->sequence.sequence == sent.size());
        rig.wire->answer(*call);
    }
    CHECK(sent == std::vector<std::uint32_t>{2, 4, 1});
    CHECK(rig.outcomes ==
          Rig::Outcomes{{2, Status::ok}, {2, Status::ok}, {3, Status::cb_path_down}, {4, Status::ok}, {1, Status::ok}});
}

TEST_CASE("a callback carries the session's credential and its referring call") {
    Rig rig;
    rig.submit(1, Urgency::recall, {.referring = callback::ReferringCall{rig.session, {.sequence = 9, .slot = 3}}});
    const auto call = rig.wire->draw().value();
    CHECK(call.uid == 7);
    CHECK(call.sequence.referring.at(0).session == rig.session);
    CHECK(call.sequence.referring.at(0).slots.at(0).sequence == 9);
    rig.queue->set_security(rig.session, 1, {{.flavor = rpc::Flavor::gss}});
    CHECK_FALSE(rig.queue->has_path());
}

TEST_CASE("the queue is bounded, and what it holds is dropped with it") {
    Rig rig;
    std::uint32_t accepted = 0;
    while (rig.submit(accepted % 100)) ++accepted;
    CHECK(accepted == callback::Backlog::max_waiters);
    CHECK(rig.wire->draw());
    rig.queue.reset();
    CHECK(rig.outcomes.size() == accepted);
}

TEST_CASE("a callback too large for the session is dropped, not sent") {
    Rig rig;
    CHECK(rig.queue->submit({.operation = std::vector<std::byte>(1000)}));
    rig.submit(1, Urgency::notice);
    CHECK(rig.wire->draw()->number == 1);
    CHECK(rig.queue->queued() == 0);
}

TEST_CASE("DELAY is retried for a lease") {
    Rig rig;
    rig.submit(1);
    unsigned attempts = 0;
    for (auto time = 0ms; time <= lease + 2s; time += 200ms) {
        while (const auto call = rig.wire->draw()) {
            CHECK(call->sequence.sequence == ++attempts);
            rig.wire->answer(*call, Status::delay);
        }
        rig.pass(200ms);
    }
    CHECK((attempts > 90 && attempts < 130));
    CHECK(rig.outcomes == Rig::Outcomes{{1, Status::cb_path_down}});
}

TEST_CASE("a client that does not take CB_SEQUENCE gets the same call after a rest") {
    Rig rig;
    rig.submit(1);
    rig.submit(2);
    rig.wire->answer(rig.wire->draw().value(), Status::ok, GENERATE(Status::delay, Status::badsession));
    CHECK_FALSE(rig.wire->draw());
    rig.wire->woken = false;
    rig.pass(200ms);
    CHECK(rig.wire->woken);
    const auto call = rig.wire->draw().value();
    CHECK((call.number == 1 && call.sequence.sequence == 1));
}

TEST_CASE("after a lost connection the client is told, and gets a true retry") {
    Rig rig;
    rig.submit(1);
    const auto first = rig.wire->draw().value();
    CHECK(rig.queue->sequence_flags(rig.session) == 0);
    rig.wire->lose();
    CHECK_FALSE(rig.queue->has_path());
    CHECK(rig.queue->sequence_flags(rig.session) == path_down);

    const auto wire = rig.bind(rig.session);
    CHECK(rig.queue->sequence_flags(rig.session) == 0);
    const auto retry = wire->draw().value();
    CHECK((retry.sequence.slot == first.sequence.slot && retry.sequence.sequence == first.sequence.sequence));
    wire->answer(retry, Status::retry_uncached_rep);
    CHECK(rig.outcomes.empty());
    const auto afresh = wire->draw().value();
    CHECK(afresh.sequence.sequence == first.sequence.sequence + 1);
    wire->answer(afresh, Status::nomatching_layout);
    CHECK(rig.outcomes == Rig::Outcomes{{1, Status::nomatching_layout}});
}

TEST_CASE("a session that never had a back channel is not told that it is down") {
    Rig rig;
    const SessionId plain{std::byte{2}};
    rig.queue->add_session(plain, 1, {}, 0);
    rig.wire->lose();
    CHECK(rig.queue->sequence_flags(plain) == 0);
}

TEST_CASE("callbacks move to a new session when slots are out of step") {
    Rig rig;
    rig.submit(1);
    rig.submit(2);
    const auto call = rig.wire->draw().value();
    CHECK(rig.wire->draw());
    rig.wire->answer(call, Status::ok, Status::seq_misordered);
    CHECK(rig.queue->sequence_flags(rig.session) == sequence_flag::backchannel_fault);
    CHECK_FALSE(rig.wire->draw());
    rig.queue->remove_session(rig.session);
    const auto wire = rig.open_session({std::byte{2}}, 1);
    while (const auto again = wire->draw()) wire->answer(*again);
    CHECK_THAT(rig.outcomes, Catch::UnorderedEquals(Rig::Outcomes{{1, Status::ok}, {2, Status::ok}}));
}

TEST_CASE("a client that never answers loses its callbacks and its connection after a lease") {
    Rig rig(1);
    rig.submit(1);
    rig.submit(2);
    CHECK(rig.wire->draw());
    rig.pass(lease);
    CHECK((rig.outcomes.empty() && rig.wire->open));
    rig.pass(1s);
    CHECK(rig.outcomes == Rig::Outcomes{{1, Status::cb_path_down}, {2, Status::cb_path_down}});
    CHECK_FALSE(rig.wire->open);
    CHECK(rig.queue->queued() == 0);
}

TEST_CASE("a slow client that keeps answering loses nothing") {
    Rig rig(1);
    for (std::uint32_t number = 0; number < 5; ++number) rig.submit(number);
    while (const auto call = rig.wire->draw()) {
        rig.pass(lease / 2);
        rig.wire->answer(*call);
    }
    CHECK(rig.outcomes.back() == std::pair{4U, Status::ok});
}

TEST_CASE("prompts go one at a time, only when needed, and end in a request to rebind") {
    Rig rig;
    CHECK_FALSE(rig.wire->draw(Want::prompt));
    rig.submit(1);
    const auto prompt = rig.wire->draw(Want::prompt).value();
    CHECK((prompt.op == CallbackOp::recall_slot && prompt.number == 63));
    rig.wire->answer(prompt);
    CHECK_FALSE(rig.wire->draw(Want::prompt));

    rig.wire->woken = false;
    CHECK(rig.queue->sequence_flags(rig.session) == 0);
    CHECK(rig.wire->woken);
    rig.wire->answer(rig.wire->draw(Want::prompt).value());
    rig.pass(1s);
    rig.wire->answer(rig.wire->draw(Want::last_prompt).value());
    CHECK(rig.queue->sequence_flags(rig.session) == sequence_flag::callback_path_down_session);
    rig.queue->bind(rig.session, *rig.wire);
    CHECK(rig.queue->sequence_flags(rig.session) == 0);
}

}  // namespace
}  // namespace sluice::simulation
