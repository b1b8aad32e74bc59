#pragma once

#include <condition_variable>
#include <map>

#include "base/worker_pool.h"
#include "nfs4/fs/export_table.h"
#include "nfs4/state/client.h"

namespace sluice::nfs4::ops {

/// A checked request to copy between two files.
struct CopyPlan {
    fs::Caller caller;
    fs::OpenFileRef source;
    fs::OpenFileRef target;
    fs::NodeRef target_node;
    std::uint64_t source_offset = 0;
    std::uint64_t target_offset = 0;
    std::uint64_t length = 0;

    /// What one call copies, and what a cancellation waits for at most.
    static constexpr std::uint64_t piece_bytes = 16 * mebibyte;

    /// Copies the piece that starts `done` bytes in. Blocks.
    [[nodiscard]] Result<std::uint64_t> copy_piece(std::uint64_t done) const {
        return target->copy_from(caller, *source, source_offset + done, target_offset + done,
                                 std::min(piece_bytes, length - done));
    }
};

/// Copies that go on after their COPY was answered, and end with a CB_OFFLOAD (RFC 7862 4.8). Any thread may call.
class CopyJobs {
public:
    static constexpr std::size_t max_running = 4;
    /// Including those that have finished and whose client has not yet heard of it.
    static constexpr std::size_t max_jobs = 1024;

    CopyJobs(WorkerPool& workers, fs::ExportTable& exports, const Clock& clock, Duration lease)
        : workers_(workers), exports_(exports), clock_(clock), lease_(lease) {}

    /// Returns false at a bound.
    bool start(const Stateid& id, const CopyPlan& plan, const state::Origin& origin);
    NfsResult<OffloadStatusResult> status(const Stateid& id, const state::Client& client);
    /// Blocks until no more is written.
    NfsResult<> cancel(const Stateid& id, const state::Client& client);
    /// Repeats reports that were lost, and forgets reported jobs a lease after they finished.
    void sweep();
    /// Ends every job, and blocks until they have.
    void stop();

private:
    struct Job;

    NfsResult<std::shared_ptr<Job>> find(const Stateid& id, const state::Client& client);
    void run(const std::shared_ptr<Job>& shared);
    void report(const std::shared_ptr<Job>& job, Status status);

    WorkerPool& workers_;
    fs::ExportTable& exports_;
    const Clock& clock_;
    const Duration lease_;

    std::mutex mutex_;
    std::condition_variable finished_;
    std::map<Stateid::Other, std::shared_ptr<Job>> jobs_;
    std::size_t running_ = 0;
    std::atomic<bool> stopping_{false};
};

}  // namespace sluice::nfs4::ops
