#include "daemon/commands/ping.h"

#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

namespace sluice::daemon {
namespace {

constexpr std::chrono::milliseconds abandon_check_period{200};

struct Outcome {
    std::size_t client;
    bool answered;
    Instant sent_at;
    Instant ended_at;
};

/// Shared with the callbacks, which outlive an abandoned command.
class Mailbox {
public:
    void put(const Outcome& outcome) {
        const std::lock_guard lock(mutex_);
        outcomes_.push_back(outcome);
        filled_.notify_one();
    }

    std::vector<Outcome> take() {
        std::unique_lock lock(mutex_);
        filled_.wait_for(lock, abandon_check_period, [this] { return !outcomes_.empty(); });
        return std::exchange(outcomes_, {});
    }

private:
    std::mutex mutex_;
    std::condition_variable filled_;
    std::vector<Outcome> outcomes_;
};

void record(PingTally& tally, const Outcome& outcome, Instant started) {
    const Duration round_trip = outcome.ended_at - outcome.sent_at;
    ++tally.answered;
    tally.fastest = std::min(tally.fastest, round_trip);
    tally.slowest = std::max(tally.slowest, round_trip);
    tally.total += round_trip;
    tally.elapsed = outcome.ended_at - started;
}

}  // namespace

std::vector<PingTally> ping_clients(const PingPlan& plan, const SendPing& send,
                                    const std::function<bool()>& abandoned) {
    const auto mailbox = std::make_shared<Mailbox>();
    const Instant started = Instant::clock::now();
    std::vector<PingTally> tallies(plan.clients.size());
    std::vector<bool> failed(plan.clients.size());
    std::size_t outstanding = 0;

    const auto top_up = [&](std::size_t client) {
        PingTally& tally = tallies[client];
        for (; !failed[client] && tally.sent < plan.count && tally.sent - tally.answered < plan.depth; ++tally.sent) {
            const auto done = [mailbox, client, sent_at = Instant::clock::now()](bool answered) {
                mailbox->put({client, answered, sent_at, Instant::clock::now()});
            };
            if (!send(plan.clients[client], done)) return;
            ++outstanding;
        }
    };

    for (std::size_t client = 0; client < tallies.size(); ++client) top_up(client);
    while (outstanding > 0 && !abandoned()) {
        for (const Outcome& outcome : mailbox->take()) {
            --outstanding;
            if (outcome.answered) record(tallies[outcome.client], outcome, started);
            if (!outcome.answered) failed[outcome.client] = true;
            top_up(outcome.client);
        }
    }
    return tallies;
}

}  // namespace sluice::daemon
