#include "nfs4/ops/copy_jobs.h"

namespace sluice::nfs4::ops {

struct CopyJobs::Job {
    Stateid id;
    CopyPlan plan;
    state::ClientRef client;
    callback::ReferringCall started_by;
    std::atomic<std::uint64_t> copied{0};
    std::atomic<bool> cancelled{false};

    // The table's mutex guards these.
    bool begun = false;
    std::optional<Status> outcome;
    Instant finished;
};

bool CopyJobs::start(const Stateid& id, const CopyPlan& plan, const state::Origin& origin) {
    const std::lock_guard lock(mutex_);
    if (stopping_ || running_ >= max_running || jobs_.size() >= max_jobs) return false;
    const auto job = jobs_[id.other] = std::make_shared<Job>(id, plan, origin.client, origin.call);
    ++running_;
    workers_.submit([this, job] { run(*job); });
    return true;
}

void CopyJobs::run(Job& job) {
    std::unique_lock lock(mutex_);
    job.begun = true;
    lock.unlock();

    const std::uint64_t verifier = exports_.write_verifier();
    const auto interrupted = [&] { return job.cancelled || stopping_ || job.client->discarded(); };
    Result<std::uint64_t> piece = CopyPlan::piece_bytes;
    while (piece == CopyPlan::piece_bytes && job.copied < job.plan.length && !interrupted()) {
        piece = job.plan.copy_piece(job.copied);
        job.copied += piece.value_or(0);
    }
    // An error after some bytes is a short copy, and the client meets the error when it asks for the rest.
    Result<> result = piece || job.copied > 0 ? job.plan.target_node->commit() : fail(piece.error());
    if (result && exports_.write_verifier() != verifier) result = fail(std::errc::io_error);
    const Status outcome = result                                               ? Status::ok
                           : result.error() == std::errc::operation_would_block ? Status::delay
                                                                                : Error(result.error()).status;
    if (!interrupted()) report(job, outcome);
    job.plan = {};

    lock.lock();
    job.outcome = outcome;
    job.finished = clock_.now();
    --running_;
    finished_.notify_all();
}

void CopyJobs::report(const Job& job, Status status) {
    const CopyProgress progress{.count = status == Status::ok ? job.copied.load() : 0,
                                .committed = Stability::file_sync,
                                .verifier = std::bit_cast<Verifier>(exports_.write_verifier())};
    // The application is waiting for this, so it is as urgent as a recall.
    auto callback = callback::Callback::of(CbOffload{job.plan.target_node->handle(), job.id, status, progress},
                                           callback::Callback::Urgency::recall);
    callback.referring = job.started_by;
    std::ignore = job.client->callbacks.submit(std::move(callback));
}

NfsResult<std::shared_ptr<CopyJobs::Job>> CopyJobs::find(const Stateid& id, const state::Client& client) {
    const auto found = jobs_.find(id.other);
    if (found == jobs_.end() || found->second->client.get() != &client) return fail(Status::bad_stateid);
    return found->second;
}

NfsResult<OffloadStatusResult> CopyJobs::status(const Stateid& id, const state::Client& client) {
    const std::lock_guard lock(mutex_);
    TRY_LET(job, find(id, client));
    return OffloadStatusResult{job->copied, job->outcome};
}

NfsResult<> CopyJobs::cancel(const Stateid& id, const state::Client& client) {
    std::unique_lock lock(mutex_);
    TRY_LET(job, find(id, client));
    job->cancelled = true;
    // One that has not begun will write nothing, and may be waiting for this very thread.
    finished_.wait(lock, [&] { return !job->begun || job->outcome; });
    jobs_.erase(id.other);
    return {};
}

void CopyJobs::sweep() {
    const std::lock_guard lock(mutex_);
    std::erase_if(jobs_, [&](const auto& entry) {
        return entry.second->outcome && clock_.now() - entry.second->finished > lease_;
    });
}

void CopyJobs::stop() {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    finished_.wait(lock, [this] { return running_ == 0; });
}

}  // namespace sluice::nfs4::ops
