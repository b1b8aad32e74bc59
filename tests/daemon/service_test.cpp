#include <sys/stat.h>

#include <deque>
#include <filesystem>
#include <fstream>
#include <future>
#include <latch>
#include <map>

#include "base/log.h"
#include "daemon/admin/call.h"
#include "daemon/admin/channel.h"
#include "daemon/admin/listener.h"
#include "daemon/commands/ping.h"
#include "daemon/threads.h"
#include "tests/support/catch.h"
#include "tests/support/temp_dir.h"

namespace sluice::daemon {
namespace {

using admin::Procedure;
using Catch::Contains;

admin::Answer echo(const admin::Request& request, const admin::Abandoned& /*abandoned*/) {
    if (request.procedure == Procedure::evict) return fail("no " + request.subject);
    return request.subject + std::string(request.count, 'x');
}

struct Socket {
    test::TempDir folder;
    const std::string path = folder.path() + "/run/admin.sock";
};

TEST_CASE_METHOD(Socket, "the admin socket carries any bytes, long answers and refusals") {
    const admin::Listener listener(path, echo);
    const std::string subject("a\0\xff\n", 4);
    CHECK(admin::call(path, {Procedure::status, subject, 3'000'000}) == subject + std::string(3'000'000, 'x'));
    CHECK(admin::call(path, {Procedure::evict, "one"}).error() == "no one");
    CHECK_THAT(admin::call(path, {Procedure{99}}).error(), Contains("Procedure unavailable"));
    CHECK(std::filesystem::status(path).permissions() == std::filesystem::perms{0600});
}

TEST_CASE_METHOD(Socket, "a caller that sends rubbish or nothing holds up nobody") {
    const admin::Listener listener(path, echo);
    const auto silent = admin::connect_to(path);
    const auto confused = admin::connect_to(path);
    const std::string rubbish(64, '\xff');
    REQUIRE(write(confused->get(), rubbish.data(), rubbish.size()) > 0);
    char reply = 0;
    CHECK(read(confused->get(), &reply, 1) == 0);
    CHECK(admin::call(path, {Procedure::status, "ok"}) == "ok");
}

TEST_CASE_METHOD(Socket, "only a dead daemon's socket is replaced") {
    {
        const admin::Listener first(path, echo);
        CHECK_THROWS_WITH(admin::Listener(path, echo), Contains("another daemon"));
        CHECK(admin::call(path, {Procedure::status, "first"}) == "first");
    }
    CHECK_THAT(admin::call(path, {Procedure::status}).error(), Contains("Is it running?"));
    REQUIRE(mknod(path.c_str(), S_IFSOCK | 0600, 0) == 0);
    CHECK_NOTHROW(admin::Listener(path, echo));
    std::ofstream(path) << "precious";
    CHECK_THROWS(admin::Listener(path, echo));
    CHECK(std::filesystem::file_size(path) == 8);
}

TEST_CASE_METHOD(Socket, "stopping abandons a command that would run for ever") {
    std::latch started(1);
    std::optional<admin::Listener> listener(std::in_place, path, [&](const auto&, const admin::Abandoned& abandoned) {
        started.count_down();
        while (!abandoned()) std::this_thread::yield();
        return admin::Answer("late");
    });
    auto answer = std::async(admin::call, path, admin::Request{Procedure::ping});
    started.wait();
    listener.reset();
    CHECK_FALSE(answer.get());
}

TEST_CASE("ping keeps its depth submitted, and gives up on a client at its first failure") {
    constexpr nfs4::ClientId healthy{1};
    constexpr nfs4::ClientId failing{2};
    constexpr nfs4::ClientId gone{3};
    std::map<nfs4::ClientId, std::deque<std::function<void(bool)>>> queued;
    std::vector<std::size_t> depths;
    const auto send = [&](nfs4::ClientId client, std::function<void(bool)> done) {
        if (client != gone) queued[client].push_back(std::move(done));
        return client != gone;
    };
    // Asked before each wait, so this is where the clients answer, one ping each.
    const auto answer_one = [&] {
        depths.push_back(queued[healthy].size());
        for (auto& [client, pings] : queued) {
            if (pings.empty()) continue;
            pings.front()(client == healthy);
            pings.pop_front();
        }
        return false;
    };
    const auto tallies = ping_clients({{healthy, failing, gone}, 7, 4}, send, answer_one);
    CHECK(depths == std::vector<std::size_t>{4, 4, 4, 4, 3, 2, 1});
    CHECK((tallies[0].answered == 7 && tallies[0].fastest <= tallies[0].slowest));
    CHECK((tallies[1].sent == 4 && tallies[1].answered == 0));
    CHECK(tallies[2].sent == 0);
}

TEST_CASE("the watchdog hears nothing while a reactor, or every worker, is stuck") {
    const SteadyClock clock;
    std::latch stuck(1);
    std::latch released(1);
    Threads threads({.reactors = 2, .workers = 1}, clock);
    threads.start_reactors();
    const auto block = [&] {
        stuck.count_down();
        released.wait();
    };
    if (GENERATE(true, false)) {
        threads.reactors().back()->post(block);
    } else {
        threads.workers().submit(block);
    }
    stuck.wait();
    CHECK(threads.made_progress());  // sends the probes
    for (int look = 0; look < 100; ++look) {
        std::this_thread::yield();
        if (threads.made_progress()) FAIL_CHECK("a stuck thread went unnoticed");
    }
    released.count_down();
    while (!threads.made_progress()) std::this_thread::yield();
}

TEST_CASE("a client's text cannot forge a line or drive a terminal") {
    CHECK(log::printable("a\nerror: \x1b[2J\"é\"") == R"(a\nerror: \x1b[2J"é")");
    CHECK(log::printable(std::string("\xff\0z\xc3", 4)) == R"(\xff\x00z\xc3)");
    CHECK(log::printable("\xc2\x9b") == R"(\x9b)");
}

}  // namespace
}  // namespace sluice::daemon
