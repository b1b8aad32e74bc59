#include "tests/simulation/linux_client.h"

#include "nfs4/proto/session.h"

namespace sluice::simulation {

using nfs4::Status;

void insist(bool holds, const char* violation) {
    if (!holds) throw Violation(violation);
}

LinuxClient::LinuxClient(test::FabricListener& listener, std::mt19937_64& random, const Scenario& scenario,
                         std::uint32_t number)
    : listener_(listener),
      random_(random),
      scenario_(scenario),
      number_(number),
      transports_(scenario.nconnect),
      slot_sequences_(scenario.slots),
      slot_runs_(scenario.slots) {}

bool LinuxClient::step() {
    if (one_in(200)) handler_lag_ = 1U << (random_() % 8);
    const std::size_t start = random_();
    for (std::size_t i = 0; i < transports_.size(); ++i) {
        const std::size_t connection = (start + i) % transports_.size();
        if (one_in(handler_lag_) && handle_completion(connection)) return true;
        if (send_call(connection)) return true;
    }
    if (one_in(2) && send_callback_reply()) return true;
    if (one_in(2) && run_state_manager()) return true;
    if (serve_callback() || send_callback_reply() || run_state_manager()) return true;
    return std::ranges::any_of(transports_, [](const Transport& transport) {
        return transport.link && (transport.link->handler_has_work() || transport.link->is_broken());
    });
}

// The forward channel

LinuxClient::Transport& LinuxClient::next_transport() {
    ++cursor_;
    if (scenario_.unlucky_round_robin && cursor_ % transports_.size() == 0) ++cursor_;
    return transports_[cursor_ % transports_.size()];
}

void LinuxClient::call(unsigned count) {
    for (; count > 0; --count) next_transport().unsent.push_back({Procedure::sequence, false});
}

void LinuxClient::renew_if_unbound() {
    must_check_lease_ |= !is_bound_;
}

bool LinuxClient::send_call(std::size_t connection) {
    Transport& transport = transports_[connection];
    if (transport.unsent.empty()) return false;
    if (!transport.link) transport.link = std::make_unique<LinuxLink>(listener_, connection == 0);
    if (!transport.link->has_credit() || (connection == 0 && !replies_.empty())) return false;

    const Call call = transport.unsent.front();
    transport.unsent.pop_front();
    const rpc::Xid xid{++last_xid_};
    transport.unanswered.emplace(xid, call);
    std::array<std::byte, 64> room{};
    xdr::Encoder message(room);
    rpc::encode_call(message, {xid, forward_program, 1, static_cast<std::uint32_t>(call.procedure)});
    message(number_, connection == 0);
    transport.link->send_call(message.written());
    return true;
}

bool LinuxClient::handle_completion(std::size_t connection) {
    Transport& transport = transports_[connection];
    if (!transport.link) return false;
    if (transport.link->is_broken()) {
        insist(mute || scenario_.dropped_replies, "the server dropped a connection");
        disconnect(connection);
        return true;
    }
    if (!transport.link->handler_has_work()) return false;
    const auto message = transport.link->run_handler();
    if (!message) return true;
    if (message->is_callback) {
        insist(connection == 0, "a callback came on a connection that is not bound");
        callbacks_.push_back(ReceivedCallback::decode(message->rpc).value());
        if (seen_.insert(callbacks_.back().xid).second) check_window();
        outcome.peak_outstanding = std::max(outcome.peak_outstanding, callbacks_.size() + replies_.size());
    } else {
        on_reply(transport, message->rpc);
    }
    return true;
}

void LinuxClient::on_reply(Transport& transport, Bytes message) {
    const auto entry = transport.unanswered.extract(rpc::read_preamble(message).value().xid);
    insist(!entry.empty(), "a reply matches no call");
    state_manager_calls_ -= entry.mapped().by_state_manager ? 1 : 0;
    if (entry.mapped().procedure == Procedure::bind && &transport == transports_.data()) is_bound_ = true;
    const auto flags = rpc::decode_reply(message).value().read<std::uint32_t>();
    insist((flags & nfs4::sequence_flag::backchannel_fault) == 0, "the back channel is faulty");
    must_bind_ |= flags != 0;
}

// One thread does one thing at a time, so requests that come meanwhile merge.
bool LinuxClient::run_state_manager() {
    if (state_manager_calls_ > 0) return false;
    if (std::exchange(must_bind_, false)) {
        for (Transport& transport : transports_) transport.unsent.push_back({Procedure::bind, true});
        state_manager_calls_ = transports_.size();
        ++outcome.rebinds;
    } else if (std::exchange(must_check_lease_, false)) {
        next_transport().unsent.push_back({Procedure::sequence, true});
        state_manager_calls_ = 1;
    }
    return state_manager_calls_ > 0;
}

void LinuxClient::disconnect(std::size_t connection) {
    Transport& transport = transports_[connection];
    if (!transport.link) return;
    transport.link.reset();
    ++outcome.reconnects;
    for (const auto& [xid, call] : std::exchange(transport.unanswered, {})) transport.unsent.push_front(call);
    if (connection != 0) return;
    is_bound_ = false;
    callbacks_.clear();
    replies_.clear();
    grants_ = {1};
    seen_.clear();
    unaccounted_ = 0;
    allow_reruns();
}

void LinuxClient::allow_reruns() {
    for (const auto& number : slot_runs_) {
        if (number) runs_[*number] = true;
    }
}

// The back channel

/// The server has seen some of our replies, and the last of those set its window. This takes the fewest that explain
/// the callback that has just come; if none do, it is beyond the grant.
void LinuxClient::check_window() {
    ++unaccounted_;
    while (unaccounted_ > std::clamp(grants_.front(), 1U, scenario_.callback_credits)) {
        insist(grants_.size() > 1, "more callbacks are outstanding than were granted");
        grants_.pop_front();
        --unaccounted_;
    }
}

bool LinuxClient::serve_callback() {
    if (callbacks_.empty() || mute) return false;
    // Linux may be given several callback threads, so they need not finish in order.
    const auto chosen = callbacks_.begin() + static_cast<std::ptrdiff_t>(one_in(4) ? random_() % callbacks_.size() : 0);
    replies_.push_back(execute(*chosen));
    callbacks_.erase(chosen);
    return true;
}

std::vector<std::byte> LinuxClient::execute(const ReceivedCallback& callback) {
    const std::uint32_t slot = callback.sequence.slot;
    insist(slot < scenario_.slots && slot <= callback.sequence.highest_slot, "a callback uses a slot beyond the limit");
    if (scenario_.delays && one_in(50)) return callback.reply(Status::delay, Status::ok);
    const std::uint32_t target =
        scenario_.shrinking_grants && one_in(4) ? random_() % scenario_.slots : scenario_.slots - 1;
    if (callback.sequence.sequence == slot_sequences_[slot]) {
        insist(outcome.reconnects > 0 || scenario_.dropped_replies, "a slot was used twice at once");
        return callback.reply(Status::ok, Status::retry_uncached_rep, target);
    }
    insist(callback.sequence.sequence == ++slot_sequences_[slot], "a slot's sequence is out of order");
    slot_runs_[slot].reset();

    if (callback.op == nfs4::CallbackOp::recall_slot) {
        must_check_lease_ = true;
        ++outcome.prompts;
    } else if (scenario_.delays && one_in(10)) {
        return callback.reply(Status::ok, Status::delay, target);
    } else {
        const auto [run, is_first] = runs_.try_emplace(callback.number);
        insist(is_first || std::exchange(run->second, false), "a callback was duplicated");
        slot_runs_[slot] = callback.number;
    }
    return callback.reply(Status::ok, Status::ok, target);
}

bool LinuxClient::send_callback_reply() {
    LinuxLink* link = transports_[0].link.get();
    if (replies_.empty() || !link->has_credit()) return false;
    if (scenario_.dropped_replies && one_in(20)) {
        replies_.pop_front();
        allow_reruns();
        return true;
    }
    std::uint32_t grant = scenario_.slots;
    if (scenario_.shrinking_grants) grant = one_in(8) ? random_() % (scenario_.slots + 1) : grants_.back();
    grants_.push_back(grant);
    link->send_callback_reply(replies_.front(), scenario_.without_window ? UINT32_MAX : grant);
    replies_.pop_front();
    return true;
}

}  // namespace sluice::simulation
