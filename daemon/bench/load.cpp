#include "daemon/bench/load.h"

#include <fmt/core.h>
#include <unistd.h>

#include <deque>
#include <future>

#include "daemon/bench/work.h"

namespace sluice::bench {
namespace {

Instant now() {
    return std::chrono::steady_clock::now();
}

/// What one thread counts.
struct Tally {
    Latencies latencies;
    std::uint64_t retries = 0;
};

/// Keeps one connection's lanes busy.
class Driver {
public:
    Driver(const Plan& plan, const WorkKind& kind, const Folder& folder, std::uint32_t number)
        : plan_(plan),
          session_(connect(plan, plan.depth)),
          work_(kind.make({plan, folder, session_})),
          lanes_(std::min(plan.depth, session_.granted().fore.slots)),
          random_(std::random_device{}()) {
        for (std::uint32_t i = 0; i < lanes_.size(); ++i) {
            lanes_[i].number = number * plan.depth + i;
            lanes_[i].name = fmt::format("lane-{:x}-{}", static_cast<std::uint64_t>(session_.client_id()), i);
        }
    }

    [[nodiscard]] std::uint32_t depth() const { return lanes_.size(); }
    [[nodiscard]] bool busy() const { return session_.outstanding() > 0; }

    void start(Instant deadline) {
        deadline_ = deadline;
        for (std::size_t lane = 0; lane < lanes_.size(); ++lane) start_operation(lane, now());
    }

    /// Waits for as many replies as there are calls in flight.
    void take_turn(Tally& tally) {
        for (std::size_t left = session_.outstanding(); left > 0 && busy(); --left) {
            auto completion = must(session_.receive(), "waiting for a reply");
            advance(completion, tally);
        }
    }

    /// Sends what is queued, so that the server works on it during the other connections' turns.
    void flush(Tally& tally) {
        if (auto completion = session_.poll({})) advance(*completion, tally);
    }

    void finish() {
        session_.channel().act_as(user_, group_);
        work_->finish();
        must(session_.close(), "closing a session");
    }

private:
    struct TimedLane : Lane {
        Instant started;
        std::uint32_t user = 0;
    };

    void advance(Session::Completion& completion, Tally& tally) {
        TimedLane& lane = lanes_[completion.tag];
        if (is_temporary(completion.results.status())) {
            if (now() > deadline_ + nfs4::client::Channel::default_timeout) give_up(plan_.work, nfs4::Status::delay);
            ++tally.retries;
            return send(completion.tag);
        }
        if (!work_->read_results(lane, completion.results)) {
            ++lane.step;
            return send(completion.tag);
        }
        const Instant ended = now();
        tally.latencies.record(ended - lane.started);
        if (ended < deadline_) start_operation(completion.tag, ended);
    }

    void start_operation(std::size_t index, Instant started) {
        TimedLane& lane = lanes_[index];
        const std::uint64_t blocks = plan_.file_bytes / plan_.io_bytes;
        const std::uint64_t block = plan_.sequential ? operations_ : random_();
        lane.started = started;
        lane.step = 0;
        lane.user = operations_++ % plan_.users;
        lane.file = block / blocks % plan_.files;
        lane.offset = block % blocks * plan_.io_bytes;
        if (plan_.unaligned) {
            lane.offset = std::min(lane.offset + random_() % plan_.io_bytes, plan_.file_bytes - plan_.io_bytes);
        }
        send(index);
    }

    void send(std::size_t index) {
        TimedLane& lane = lanes_[index];
        session_.channel().act_as(user_ + lane.user, group_ + lane.user);
        auto call = must(session_.begin(), "starting a call");
        work_->add_call(lane, call);
        must(session_.submit(index, call), "sending a call");
    }

    const Plan& plan_;
    const std::uint32_t user_ = ::geteuid();
    const std::uint32_t group_ = ::getegid();
    Session session_;
    std::unique_ptr<Work> work_;
    std::vector<TimedLane> lanes_;
    std::mt19937_64 random_;
    std::uint64_t operations_ = 0;
    Instant deadline_;
};

Tally drive(std::vector<Driver*> drivers, Instant deadline) {
    Tally tally;
    for (Driver* driver : drivers) {
        driver->start(deadline);
        driver->flush(tally);
    }
    while (!drivers.empty()) {
        for (Driver* driver : drivers) {
            driver->take_turn(tally);
            if (drivers.size() > 1) driver->flush(tally);
        }
        std::erase_if(drivers, [](const Driver* driver) { return !driver->busy(); });
    }
    return tally;
}

std::chrono::nanoseconds cpu_time_of(const std::vector<pid_t>& processes) {
    std::chrono::nanoseconds total{};
    for (const pid_t process : processes) {
        clockid_t clock{};
        timespec used{};
        if (::clock_getcpuclockid(process, &clock) != 0 || ::clock_gettime(clock, &used) != 0) {
            throw std::runtime_error(fmt::format("there is no process {} to measure", process));
        }
        total += std::chrono::seconds(used.tv_sec) + std::chrono::nanoseconds(used.tv_nsec);
    }
    return total;
}

Measurement run_timed(const Plan& plan, std::deque<Driver>& drivers) {
    std::vector<std::vector<Driver*>> shares(plan.threads);
    for (std::size_t i = 0; i < drivers.size(); ++i) shares[i % plan.threads].push_back(&drivers[i]);

    Measurement result{.depth = drivers.front().depth(),
                       .client_cpu = -cpu_time_of({::getpid()}),
                       .server_cpu = -cpu_time_of(plan.server_processes)};
    const Instant started = now();
    const Instant deadline = started + std::chrono::duration_cast<Duration>(plan.duration);
    std::vector<std::future<Tally>> threads(plan.threads);
    for (std::size_t i = 0; i < threads.size(); ++i)
        threads[i] = std::async(std::launch::async, drive, shares[i], deadline);
    for (auto& thread : threads) {
        const Tally tally = thread.get();
        result.latencies.merge(tally.latencies);
        result.retries += tally.retries;
    }
    result.elapsed = now() - started;
    result.client_cpu += cpu_time_of({::getpid()});
    result.server_cpu += cpu_time_of(plan.server_processes);
    return result;
}

const WorkKind& kind_named(std::string_view name) {
    for (const WorkKind& kind : work_kinds()) {
        if (kind.name == name) return kind;
    }
    throw std::invalid_argument(fmt::format("there is no work called '{}'; see --help", name));
}

std::string_view folder_kind(WorkKind::Files files) {
    switch (files) {
        case WorkKind::Files::none: return "new";
        case WorkKind::Files::read: return "read";
        case WorkKind::Files::written: return "written";
        default: return "empty";
    }
}

bool needs_populating(const Plan& plan, const WorkKind& kind, Folder& folder) {
    if (kind.files != WorkKind::Files::listed) return kind.files != WorkKind::Files::none;
    // A listing needs no handles, and counting is much quicker than looking up.
    std::uint32_t entries = 0;
    folder.for_each_entry([&](std::string_view /*name*/) { ++entries; });
    return entries != plan.files;
}

}  // namespace

Measurement measure(const Plan& plan) {
    const WorkKind& kind = kind_named(plan.work);
    Folder folder(plan, folder_kind(kind.files), kind.moves_data() ? plan.file_bytes : 0);
    if (needs_populating(plan, kind, folder)) folder.populate();
    folder.disconnect();

    std::deque<Driver> drivers;
    for (std::uint32_t i = 0; i < plan.connections; ++i) drivers.emplace_back(plan, kind, folder, i);
    Measurement result = run_timed(plan, drivers);
    for (Driver& driver : drivers) driver.finish();
    if (kind.moves_data()) result.bytes = result.latencies.count() * plan.io_bytes;
    return result;
}

}  // namespace sluice::bench
