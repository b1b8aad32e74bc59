#include "pnfs/metadata/proxy_io.h"

namespace sluice::pnfs::metadata {

using nfs4::NfsResult;
using nfs4::Status;

namespace {

/// The current shares that hold the byte at `offset`: one stripe, or every mirror.
std::vector<Share*> holders_of(Placement& placement, std::uint64_t offset) {
    std::vector<Share*> holders;
    for (Share& share : placement.shares) {
        if (share.is_current() && placement.stripes_of(share).has(offset)) holders.push_back(&share);
    }
    return holders;
}

NfsResult<> read_from(FileState& file, Share& share, std::uint64_t offset, MutableBytes target) {
    std::ranges::fill(target, std::byte{0});
    if (!share.may_have_object()) return {};
    if (share.cut) TRY(file.catch_up(share));
    if (!share.is_current()) return fail(Status::delay);
    const control::Read request{.object = file.placement().object,
                                .min_length = share.min_length,
                                .offset = offset,
                                .count = static_cast<std::uint32_t>(target.size())};
    TRY_LET(data, file.context.fleet.call(share.store, request));
    std::ranges::copy(bytes_of(data).first(std::min(data.size(), target.size())), target.begin());
    return {};
}

/// Fills as much of `target` as one store holds in one piece.
NfsResult<std::size_t> read_piece(FileState& file, std::uint64_t offset, MutableBytes target) {
    Status verdict = Status::io;
    std::vector<Share*> holders = holders_of(file.placement(), offset);
    if (const auto readable = file.readable_mirrors(); file.placement().is_mirrored() && !readable.empty()) {
        std::iter_swap(holders.begin(), std::ranges::find(holders, readable[offset / mebibyte % readable.size()]));
    }
    for (Share* share : holders) {
        const MutableBytes piece = target.first(file.placement().stripes_of(*share).run(offset, target.size()));
        const NfsResult<> outcome = read_from(file, *share, offset, piece);
        if (outcome) return piece.size();
        if (outcome.error() != Status::delay) {
            file.mark_stale(*share);
        } else if (!file.context.fleet.is_lost(share->store)) {
            verdict = Status::delay;
        }
    }
    return fail(verdict);
}

/// One write to every share that must have it.
class PieceWriter {
public:
    PieceWriter(FileState& file, std::uint64_t offset, Bytes data, bool sync)
        : file_(file), holders_(holders_of(file.placement(), offset)) {
        const std::uint64_t size =
            holders_.empty() ? 0 : file.placement().stripes_of(*holders_.front()).run(offset, data.size());
        request_ = {.object = file.placement().object, .offset = offset, .sync = sync, .data = data.first(size)};
    }

    [[nodiscard]] std::size_t size() const { return request_.data.size(); }

    /// Returns the verifier.
    NfsResult<nfs4::Verifier> run() {
        if (holders_.empty()) return fail(Status::io);
        for (Share* share : holders_) {
            if (const NfsResult<> ready = file_.prepare_write(*share); !ready && share->is_current()) TRY(ready);
        }
        std::erase_if(holders_, [](const Share* share) { return !share->is_current(); });
        std::vector<NfsResult<control::Write::Response>> answers(holders_.size());
        file_.context.fleet.in_parallel(holders_.size(),
                                        [&](std::size_t index) { answers[index] = send(*holders_[index]); });
        pass_on_to_copy();

        NfsResult<nfs4::Verifier> outcome = fail(Status::delay);
        for (std::size_t index = 0; index < answers.size(); ++index) {
            if (!answers[index]) continue;
            const nfs4::Verifier verifier = take_answer(*holders_[index], *answers[index]);
            // The earliest, so that no store's later restart goes unnoticed.
            if (!outcome) outcome = verifier;
        }
        const bool any_written = outcome.has_value();
        for (std::size_t index = 0; index < answers.size(); ++index) {
            if (answers[index]) continue;
            const Status status = answers[index].error().status;
            if (!can_do_without(*holders_[index], status, any_written)) outcome = fail(answers[index].error());
        }
        TRY(file_.save());
        TRY(file_.fence([](const Share& share) { return !share.is_current(); }));
        return outcome;
    }

private:
    [[nodiscard]] NfsResult<control::Write::Response> send(const Share& share) const {
        control::Write request = request_;
        request.min_length = share.min_length;
        return file_.context.fleet.call(share.store, request);
    }

    void pass_on_to_copy() {
        if (!file_.copying || std::ranges::count(holders_, file_.copying->source, &Share::store) == 0) return;
        const Share* target = file_.placement().find(file_.copying->target);
        if (std::ranges::count(holders_, target) == 0 && (target->cut || !send(*target))) file_.copying.reset();
    }

    nfs4::Verifier take_answer(Share& share, const control::Write::Response& answer) {
        file_.absorb(share, answer.state, true);
        share.activity.unsynced |= file_.placement().is_mirrored() && !request_.sync;
        return file_.context.fleet.verifier_after(share.store, answer.verifier);
    }

    bool can_do_without(Share& share, Status status, bool others_have_it) {
        // A full mirror is no reason to keep fewer copies than were asked for.
        const bool full = status == Status::nospc || status == Status::dquot || status == Status::fbig;
        if (others_have_it && !full && file_.mark_stale(share)) return true;
        // Part of the write may have been done.
        share.activity.dirty |= status != Status::delay || reached_.contains(share.store);
        file_.copying.reset();
        file_.mark_unequal(full ? share.store : StoreId::none);
        return false;
    }

    static std::set<StoreId> up_among(const FileState& file, const std::vector<Share*>& shares) {
        std::set<StoreId> up;
        for (const Share* share : shares) {
            if (file.context.fleet.is_up(share->store)) up.insert(share->store);
        }
        return up;
    }

    FileState& file_;
    std::vector<Share*> holders_;
    const std::set<StoreId> reached_ = up_among(file_, holders_);
    control::Write request_;
};

}  // namespace

NfsResult<nfs4::fs::OpenFile::Read> proxy_read(FileState& file, std::uint64_t offset, MutableBytes target) {
    if (offset + target.size() >= file.placement().size) TRY(file.refresh());
    const std::uint64_t size = file.placement().size;
    if (offset >= size) return nfs4::fs::OpenFile::Read{0, true};
    target = target.first(std::min<std::uint64_t>(target.size(), size - offset));
    for (std::size_t done = 0; done < target.size();) {
        TRY_LET(count, read_piece(file, offset + done, target.subspan(done)));
        done += count;
    }
    return nfs4::fs::OpenFile::Read{target.size(), offset + target.size() == size};
}

NfsResult<nfs4::WriteResult> proxy_write(FileState& file, const nfs4::fs::Caller& caller, std::uint64_t offset,
                                         Bytes data, nfs4::Stability stability) {
    const bool sync = stability != nfs4::Stability::unstable;
    nfs4::WriteResult result{0, sync ? nfs4::Stability::file_sync : stability, file.context.fleet.verifier()};
    if (!data.empty()) TRY(file.begin_writing(caller, false));
    while (result.count < data.size()) {
        PieceWriter piece(file, offset + result.count, data.subspan(result.count), sync);
        const auto verifier = piece.run();
        // A short write is the honest answer: the client asks again for the rest, and then gets the error.
        if (!verifier && result.count > 0) break;
        TRY(verifier);
        if (result.count == 0) result.verifier = *verifier;
        result.count += piece.size();
    }
    return result;
}

NfsResult<nfs4::Verifier> proxy_commit(FileState& file) {
    const auto holds_data = [](const Share& share) { return share.is_current() && share.may_have_object(); };
    std::set<StoreId> unanswered;
    const NfsResult<> outcome = file.settle(holds_data, true, &unanswered);
    for (Share& share : file.placement().shares) {
        if (share.is_current() && unanswered.contains(share.store) && !file.mark_stale(share)) TRY(outcome);
    }
    TRY(file.save());
    return file.context.fleet.verifier();
}

}  // namespace sluice::pnfs::metadata
