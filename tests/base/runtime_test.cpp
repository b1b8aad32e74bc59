#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <deque>
#include <latch>
#include <map>
#include <random>
#include <semaphore>
#include <thread>

#include "base/address.h"
#include "base/buffer_pool.h"
#include "base/reactor.h"
#include "base/unique_fd.h"
#include "base/worker_pool.h"
#include "tests/support/catch.h"

namespace sluice {
namespace {

using namespace std::chrono_literals;

struct Job final : Task {
    explicit Job(std::function<void()> function, bool is_brief = false) : body(std::move(function)) {
        brief = is_brief;
    }
    void run() override { body(); }
    std::function<void()> body;
};

struct Signal final : Reactor::Watcher {
    void on_ready(std::uint32_t /*epoll_events*/) override { handler(); }
    UniqueFd fd{eventfd(1, EFD_NONBLOCK)};
    std::function<void()> handler;
};

void submit(WorkerPool& workers, std::deque<Job>& jobs) {
    TaskList batch;
    for (Job& job : jobs) batch.push_back(job);
    workers.submit(batch);
}

TEST_CASE("timers fire in order of their deadlines, and not once cancelled") {
    ManualClock clock;
    Reactor reactor(clock);
    std::string order;
    reactor.after(3s, [&] { order += 'c'; });
    const auto cancelled = reactor.after(2s, [&] { order += 'x'; });
    reactor.after(1s, [&] {
        order += 'a';
        reactor.cancel(cancelled);
        reactor.after(0s, [&] { order += 'd'; });
    });
    reactor.after(1s, [&] { order += 'b'; });
    CHECK_FALSE(reactor.turn());
    clock.advance(3s);
    CHECK(reactor.turn());
    CHECK(order == "abc");
    reactor.turn();
    CHECK(order == "abcd");
}

TEST_CASE("deferred tasks run last in a turn, and so do those that they defer") {
    const ManualClock clock;
    Reactor reactor(clock);
    std::string order;
    Job second([&] { order += '2'; });
    Job first([&] {
        order += '1';
        reactor.defer(second);
    });
    reactor.defer(first);
    reactor.post([&] { order += 'p'; });
    reactor.turn();
    CHECK(order == "p12");
}

TEST_CASE("a watcher is not called after unwatch, even for an event already collected") {
    const ManualClock clock;
    Reactor reactor(clock);
    std::array<Signal, 2> signals;
    int calls = 0;
    for (Signal& signal : signals) {
        signal.handler = [&] {
            ++calls;
            for (Signal& each : signals) reactor.unwatch(each.fd.get(), each);
        };
        reactor.watch(signal.fd.get(), EPOLLIN, signal);
    }
    reactor.turn();
    CHECK(calls == 1);
    CHECK_FALSE(reactor.turn());
}

TEST_CASE("work that reaches a poller while it is being armed is not slept through") {
    struct Late final : Reactor::Poller {
        explicit Late(Reactor& owner) : reactor(owner) {}
        void prepare_to_sleep() override { arrived = true; }
        bool poll() override {
            if (arrived) reactor.stop();
            return std::exchange(arrived, false);
        }
        Reactor& reactor;
        bool arrived = false;
    };
    const SteadyClock clock;
    Reactor reactor(clock);
    Late poller(reactor);
    reactor.add_poller(poller);
    reactor.run();
    CHECK(reactor.heartbeat().sleeps == 0);
}

TEST_CASE("an idle reactor sleeps, and no post from another thread is missed") {
    const SteadyClock clock;
    Reactor reactor(clock);
    std::jthread thread([&] { reactor.run(); });
    std::binary_semaphore done{0};
    for (int round = 0; round < 500; ++round) {
        while (round % 10 == 0 && !reactor.heartbeat().asleep) std::this_thread::yield();
        reactor.post([&] { done.release(); });
        done.acquire();
    }
    reactor.stop();
    CHECK(reactor.heartbeat().sleeps >= 49);
}

TEST_CASE("slow tasks run side by side, and leave a thread for brief ones") {
    std::latch together(3);
    std::latch released(1);
    std::deque<Job> slow;
    for (int i = 0; i < 3; ++i) slow.emplace_back([&] { together.count_down(), released.wait(); });
    for (int i = 0; i < 5; ++i) slow.emplace_back([&] { released.wait(); });
    std::deque<Job> brief;
    brief.emplace_back([&] { released.count_down(); }, true);
    {
        WorkerPool workers(4);
        submit(workers, slow);
        together.wait();
        submit(workers, brief);
    }
    CHECK(released.try_wait());
}

TEST_CASE("brief tasks that block do not hold up those behind them") {
    std::latch released(1);
    std::deque<Job> jobs;
    for (int i = 0; i < 3; ++i) jobs.emplace_back([&] { released.wait(); }, true);
    jobs.emplace_back([&] { released.count_down(); }, true);
    {
        WorkerPool workers(4);
        submit(workers, jobs);
    }
    CHECK(released.try_wait());
}

TEST_CASE("a worker pool runs every task once, whoever submits it, before it ends") {
    const unsigned threads = GENERATE(1, 2, 8);
    constexpr int each = 2000;
    std::atomic<int> runs = 0;
    std::array<std::deque<Job>, 3> jobs;
    {
        WorkerPool workers(threads);
        std::deque<std::jthread> submitters;
        for (auto& own : jobs) {
            submitters.emplace_back([&] {
                for (int i = 0; i < each; ++i) {
                    TaskList batch;
                    batch.push_back(own.emplace_back([&] { workers.submit([&] { ++runs; }); }, i % 3 != 0));
                    workers.submit(batch);
                }
            });
        }
    }
    CHECK(runs == 3 * each);
}

struct Registry final : BufferPool::Registrar {
    Result<std::uint32_t> add(MutableBytes slab) override {
        if (refuse || slabs.size() == most_slabs) return fail(std::errc::not_enough_memory);
        slabs[++last_key] = slab;
        return last_key;
    }
    void remove(MutableBytes slab) override {
        CHECK(std::erase_if(slabs, [&](const auto& entry) { return entry.second.data() == slab.data(); }) == 1);
    }
    std::map<std::uint32_t, MutableBytes> slabs;
    std::uint32_t last_key = 0;
    bool refuse = false;
    std::size_t most_slabs = SIZE_MAX;
};

TEST_CASE("unused buffers make way when no more memory can be registered") {
    Registry registry;
    registry.most_slabs = 1;
    BufferPool pool(8 * mebibyte, &registry);
    Buffer large = pool.take(mebibyte);
    REQUIRE(large);
    CHECK_FALSE(pool.take(kibibyte));
    large.reset();
    CHECK(pool.take(kibibyte));
}

TEST_CASE("buffers never overlap, lie in registered memory, and stay within the bound") {
    const unsigned seed = GENERATE(range(0, 5));
    CAPTURE(seed);
    std::mt19937 random(seed);
    Registry registry;
    {
        BufferPool pool(8 * mebibyte, &registry);
        std::map<std::byte*, Buffer> held;
        for (int step = 0; step < 2000; ++step) {
            if (step % 100 == 0) pool.trim();
            if (!held.empty() && random() % 5 < 2) held.erase(std::next(held.begin(), random() % held.size()));
            const std::size_t size = random() % (BufferPool::max_buffer_bytes >> (random() % 12));
            Buffer buffer = pool.take(size);
            if (!buffer) continue;
            const MutableBytes bytes = buffer.bytes();
            const MutableBytes slab = registry.slabs.at(buffer.key());
            const auto next = held.lower_bound(bytes.data());
            REQUIRE((bytes.size() >= size && bytes.begin() >= slab.begin() && bytes.end() <= slab.end()));
            REQUIRE((next == held.end() || next->first >= bytes.data() + bytes.size()));
            REQUIRE((next == held.begin() || std::prev(next)->second.bytes().end() <= bytes.begin()));
            REQUIRE(pool.bytes_reserved() <= 8 * mebibyte);
            held[bytes.data()] = std::move(buffer);
        }
        held.clear();
        CHECK(pool.bytes_in_use() == 0);
    }
    CHECK(registry.slabs.empty());
}

TEST_CASE("a pool reuses its warmest buffer, and gives back what lies idle") {
    BufferPool pool(8 * mebibyte);
    const Buffer kept = pool.take(100);
    const std::size_t reserved = pool.bytes_reserved();
    const std::byte* first = pool.take(64 * kibibyte + 512).bytes().data();
    CHECK(pool.take(64 * kibibyte).bytes().data() == first);
    pool.trim();
    CHECK(pool.bytes_reserved() > reserved);
    pool.trim();
    CHECK(pool.bytes_reserved() == reserved);
}

TEST_CASE("bulk data cannot use up the memory for small calls, and idle memory changes class") {
    Registry registry;
    BufferPool pool(8 * mebibyte, &registry);
    std::vector<Buffer> held;
    while (Buffer buffer = pool.take(64 * kibibyte)) held.push_back(std::move(buffer));
    CHECK_FALSE(pool.take(mebibyte));
    CHECK(pool.take(4 * kibibyte));
    held.clear();
    CHECK(pool.take(mebibyte));
    CHECK_FALSE(pool.take(BufferPool::max_buffer_bytes + 1));
    registry.refuse = true;
    CHECK_FALSE(pool.take(200 * kibibyte));
}

TEST_CASE("addresses read back as they were written") {
    const std::string text = GENERATE("192.0.2.1:2049", "[2001:db8::1]:20049", "*:2049", "0.0.0.0:0", "[::1]:65535");
    CHECK(Address::parse(text)->to_string() == text);
}

TEST_CASE("an address that could mean another host is refused") {
    const std::string text = GENERATE("", "10.1", "010.0.0.1", "192.0.2.1:", "192.0.2.1:65536", "192.0.2.1:-1",
                                      "192.0.2.1:1x", "[::1", "[::1]x:1", "host:2049", " 192.0.2.1");
    CAPTURE(text);
    CHECK_FALSE(Address::parse(text));
}

TEST_CASE("an IPv4 peer of an IPv6 socket is an IPv4 address") {
    CHECK(Address::parse("[::ffff:127.0.0.1]:7") == Address::parse("127.0.0.1", 7));
    CHECK(Address::parse("::ffff:127.0.0.1")->is_loopback());
    CHECK(Address::parse("2001:db8::1", 7)->port() == 7);
    CHECK_FALSE(Address::parse("2001:db8::1")->is_loopback());
}

TEST_CASE("a network holds exactly the addresses under its prefix") {
    const auto holds = [](const char* network, const char* host) {
        return Network::parse(network)->contains(*Address::parse(host));
    };
    CHECK(holds("192.0.2.128/25", "192.0.2.255"));
    CHECK_FALSE(holds("192.0.2.128/25", "192.0.2.127"));
    CHECK(holds("192.0.2.7", "192.0.2.7"));
    CHECK_FALSE(holds("192.0.2.7", "192.0.2.6"));
    CHECK(holds("0.0.0.0/0", "203.0.113.9"));
    CHECK_FALSE(holds("0.0.0.0/0", "2001:db8::1"));
    CHECK(holds("2001:db8::/33", "2001:db8:7fff::1"));
    CHECK_FALSE(holds("2001:db8::/33", "2001:db8:8000::1"));
    CHECK_FALSE(Network::parse("192.0.2.0/33"));
    CHECK_FALSE(Network::parse("192.0.2.0/"));
}

}  // namespace
}  // namespace sluice
