#include "transport/rpc/callback_scheduler.h"

#include <algorithm>
#include <array>

namespace sluice::rpc {

using Want = CallbackSource::Want;

CallbackScheduler::CallbackScheduler(ConnectionId connection, Sender& sender, std::uint32_t credits, bool over_rdma)
    : connection_(connection), sender_(sender), credits_(credits), over_rdma_(over_rdma) {
    // RFC 8166 3.3.3: one credit until the first reply. TCP has no grants.
    client_grant_.set(over_rdma ? 1 : credits);
}

void CallbackScheduler::attach(std::weak_ptr<CallbackSource> source) {
    const std::lock_guard lock(sources_mutex_);
    std::erase_if(sources_, [&](const auto& known) {
        return known.expired() || !(known.owner_before(source) || source.owner_before(known));
    });
    sources_.push_back(std::move(source));
}

CallbackScheduler::Sources CallbackScheduler::live_sources() const {
    Sources live;
    const std::lock_guard lock(sources_mutex_);
    for (const auto& weak : sources_) {
        if (auto source = weak.lock()) live.push_back(std::move(source));
    }
    return live;
}

std::uint64_t CallbackScheduler::window() const {
    // Only an answer can raise a grant, so honouring a grant of 0 would silence the connection for good.
    return std::max<std::uint64_t>(1, std::min<std::uint64_t>(credits_, client_grant_.value()));
}

std::optional<Want> CallbackScheduler::allowed() const {
    if (outstanding_.size() >= window()) return std::nullopt;
    if (!over_rdma_ || budget_.callbacks_left() > 0) return Want::callback;
    // What is outstanding may yet cause a forward call, which would make a prompt needless.
    if (!outstanding_.empty() || budget_.prompts_left() == 0) return std::nullopt;
    return budget_.prompts_left() == 1 ? Want::last_prompt : Want::prompt;
}

void CallbackScheduler::pump() {
    const Sources sources = live_sources();
    for (auto want = allowed(); want && send_one(sources, *want);) want = allowed();
    held_by_budget_ = over_rdma_ && budget_.callbacks_left() == 0;
    publish();
}

bool CallbackScheduler::send_one(const Sources& sources, Want want) {
    std::array<std::byte, max_message_bytes> storage;
    const auto xid = static_cast<Xid>(sent_.value() + 1);
    for (std::size_t tried = 0; tried < sources.size(); ++tried) {
        const auto& source = sources[next_source_++ % sources.size()];
        xdr::Encoder message(storage);
        const std::optional<Duration> waited = source->draw(connection_, xid, want, message);
        if (!waited) continue;
        outstanding_.push_back(
            {xid, budget_.callback_sent(), source, {message.written().begin(), message.written().end()}});
        sent_.add();
        prompts_.add(want == Want::callback ? 0 : 1);
        total_wait_.add(waited->count());
        longest_wait_.set(std::max<std::uint64_t>(longest_wait_.value(), waited->count()));
        publish();
        transmit(outstanding_.back());
        return true;
    }
    return false;
}

void CallbackScheduler::transmit(Outstanding& callback) {
    callback.serial = ++last_serial_;
    callback.chases = 0;
    sender_.send_callback(callback.xid, callback.message);
}

bool CallbackScheduler::repeat(Outstanding& callback) {
    // An answer may be to the first Send, and so shows nothing new. The last Receive is for a callback whose does.
    if (budget_.prompts_left() < 2) return false;
    std::ignore = budget_.callback_sent();
    transmit(callback);
    publish();
    return true;
}

bool CallbackScheduler::chase() {
    constexpr unsigned silence_before_repeating = 8;
    if (outstanding_.empty()) return true;
    for (Outstanding& callback : outstanding_) {
        const bool overtaken = callback.serial < last_serial_answered_;
        if (++callback.chases > 1 && overtaken) std::ignore = repeat(callback);
    }
    // The client may only be slow, so silence gets one repeat, and ever more rarely. Its answer overtakes the rest.
    ++silent_chases_;
    if (silent_chases_ < silence_before_repeating || !std::has_single_bit(silent_chases_)) return true;
    return repeat(outstanding_.front()) || silent_chases_ == silence_before_repeating;
}

bool CallbackScheduler::reply_sent() {
    budget_.reply_sent();
    budget_left_.set(budget_.callbacks_left());
    return std::exchange(held_by_budget_, false);
}

bool CallbackScheduler::answered(Xid xid, Result<xdr::Decoder> results, std::optional<std::uint32_t> grant) {
    const auto found = std::find_if(outstanding_.begin(), outstanding_.end(),
                                    [xid](const Outstanding& callback) { return callback.xid == xid; });
    if (found == outstanding_.end()) return false;
    const auto source = found->source.lock();
    budget_.callback_answered(found->mark);
    last_serial_answered_ = std::max(last_serial_answered_, found->serial);
    silent_chases_ = 0;
    outstanding_.erase(found);
    if (grant) client_grant_.set(*grant);
    publish();
    if (source) source->answered(connection_, xid, results);
    return true;
}

void CallbackScheduler::connection_lost() {
    outstanding_.clear();
    for (const auto& source : live_sources()) source->connection_lost(connection_);
}

void CallbackScheduler::publish() {
    in_flight_.set(outstanding_.size());
    peak_.set(std::max(peak_.value(), in_flight_.value()));
    budget_left_.set(budget_.callbacks_left());
}

Ledger::Callbacks CallbackScheduler::report() const {
    const std::uint64_t prompts = prompts_.value();
    const std::uint64_t sent = sent_.value();
    Ledger::Callbacks report{.window = window(),
                             .client_grant = client_grant_.value(),
                             .outstanding = in_flight_.value(),
                             .peak = peak_.value(),
                             .sent = sent,
                             .prompts = prompts,
                             .mean_wait = Duration(sent > prompts ? total_wait_.value() / (sent - prompts) : 0),
                             .longest_wait = Duration(longest_wait_.value())};
    if (over_rdma_) report.budget = budget_left_.value();
    for (const auto& source : live_sources()) report.queued += source->queued();
    return report;
}

}  // namespace sluice::rpc
