#include "tests/fabric/fabric_listener.h"

#include <thread>

namespace sluice::test {
namespace {

constexpr std::uint64_t most_steps_between_turns = 64;

class Link final : public rdma::Link {
public:
    Link(FabricListener& listener, FabricListener::Client client) : listener_(listener), client_(std::move(client)) {}

    Result<std::uint32_t> add(MutableBytes slab) override { return client_.memory->add(slab); }
    void remove(MutableBytes slab) override { client_.memory->remove(slab); }
    rdma::QueuePair& queue_pair() override { return *client_.end; }
    void disconnect() override { client_.end.reset(); }
    [[nodiscard]] Bytes server_private_data() const override { return client_.end->accepted_with().value(); }
    [[nodiscard]] rdma::RemoteKey remote_key(std::uint32_t key) const override { return rdma::RemoteKey{key}; }

    bool wait(std::chrono::milliseconds timeout) override {
        const std::uint64_t before = client_.end->events_delivered();
        return listener_.run_until([this, before] { return client_.end->events_delivered() > before; }, timeout);
    }

private:
    FabricListener& listener_;
    FabricListener::Client client_;
};

}  // namespace

FabricListener::FabricListener(Fabric& fabric, rpc::Server& server, const config::Rdma& settings,
                               rdma::MemoryLimits limits)
    : fabric_(fabric),
      server_(server),
      memory_(std::make_shared<Fabric::Memory>(Fabric::Access::local)),
      lane_(std::make_shared<rdma::Lane>(server.reactor(0), memory_, settings, limits)) {}

FabricListener::Client FabricListener::connect(std::optional<rdma::PrivateData> offer, rdma::QueueDepths depths) {
    Client client{.memory = std::make_shared<Fabric::Memory>(Fabric::Access::remote)};
    auto [near, far] = fabric_.connect({client.memory, {depths, Fabric::max_copied_bytes, true}},
                                       {memory_, {lane_->wanted_depths(), copied_bytes, true}});
    client.end = std::move(near);
    static const Address host = *Address::parse("127.0.0.1");
    if (auto seat = server_.admit(host.with_port(50000), host.with_port(20049), admit_as_rdma)) {
        const auto private_data = offer.value_or(rdma::PrivateData{}).encode();
        client.served = lane_->accept(std::move(seat), std::move(far), offer ? private_data : Bytes{});
    }
    return client;
}

std::unique_ptr<rpc::Requester> FabricListener::connect_requester() {
    return rdma::make_requester(std::make_unique<Link>(*this, connect(rdma::requester_offer, rdma::requester_depths)));
}

bool FabricListener::step() {
    bool moved = false;
    for (auto steps = 1 + fabric_.random()() % most_steps_between_turns; steps > 0 && fabric_.step(); --steps) {
        moved = true;
    }
    return server_.reactor(0).turn() || moved;
}

void FabricListener::settle() {
    // A turn that only runs deferred tasks may report no work and yet post requests.
    while (step() || step()) {
    }
}

bool FabricListener::run_until(const std::function<bool()>& done, std::chrono::milliseconds patience) {
    std::optional<Instant> idle_since;
    while (!done()) {
        if (step() || step()) {
            idle_since.reset();
            continue;
        }
        const Instant now = std::chrono::steady_clock::now();
        if (!idle_since) idle_since = now;
        if (now - *idle_since >= patience) return done();
        std::this_thread::yield();
    }
    return true;
}

}  // namespace sluice::test
