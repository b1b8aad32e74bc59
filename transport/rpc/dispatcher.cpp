#include "transport/rpc/dispatcher.h"

#include "transport/rpc/header_codec.h"

namespace sluice::rpc {
namespace {

// Brief calls go back to the reactor together: when the last is done, when they have moved this much data, or, if one
// of them turns out to be slow, after this long.
constexpr std::size_t return_batch_bytes = 64 * kibibyte;
constexpr std::chrono::milliseconds straggler_wait{1};

constexpr unsigned max_own_workers = 32;

AcceptStatus status_of(Outcome outcome) {
    if (outcome == Outcome::no_such_procedure) return AcceptStatus::no_such_procedure;
    if (outcome == Outcome::garbage_arguments) return AcceptStatus::garbage_arguments;
    return AcceptStatus::system_error;
}

void replace_reply_if_failed(ServedCall& call, Outcome outcome) {
    if (outcome == Outcome::replied && call.reply.ok()) return;
    (void)call.restart_reply();
    if (outcome == Outcome::credential_too_weak) {
        encode_denied(call.reply, call.header.xid, Denial::too_weak);
    } else {
        encode_accepted(call.reply, call.header.xid, status_of(outcome));
    }
}

ServedConnection& connection_of(ServedCall& call) {
    return static_cast<ServedConnection&>(*call.connection);
}

}  // namespace

Dispatcher::Dispatcher(Reactor& reactor, WorkerPool& workers, bool has_siblings, const std::vector<Program>& programs)
    : reactor_(reactor), workers_(workers), programs_(programs) {
    if (has_siblings) own_workers_.emplace(max_own_workers);
}

Dispatcher::~Dispatcher() {
    if (straggler_timer_) reactor_.cancel(*straggler_timer_);
}

void Dispatcher::dispatch(ServedCall& call, Bytes message) {
    call.dispatcher_ = this;
    call.message_bytes = message.size();
    call.arguments = xdr::Decoder(message);
    Service* service = route(call);
    if (service == nullptr) return connection_of(call).finish(call);
    // What one service left in the call means nothing to another.
    if (std::exchange(call.service_, service) != service) call.progress.reset();
    serve_on_reactor(call);
}

/// Writes the reply's header. Returns null if that is the whole reply.
Service* Dispatcher::route(ServedCall& call) const {
    const CallHeader& header = call.header;
    if (const auto decoded = decode_call(call.arguments, call.header); !decoded) {
        encode_denied(call.reply, header.xid, decoded.error());
        return nullptr;
    }
    std::uint32_t lowest = UINT32_MAX;
    std::uint32_t highest = 0;
    for (const Program& program : programs_) {
        if (program.number != header.program) continue;
        if (program.version == header.version) {
            encode_accepted(call.reply, header.xid);
            return header.procedure == 0 ? nullptr : program.service;
        }
        lowest = std::min(lowest, program.version);
        highest = std::max(highest, program.version);
    }
    if (lowest > highest) {
        encode_accepted(call.reply, header.xid, AcceptStatus::no_such_program);
    } else {
        encode_accepted(call.reply, header.xid, AcceptStatus::no_such_version);
        call.reply(lowest, highest);
    }
    return nullptr;
}

void Dispatcher::serve_on_reactor(ServedCall& call) {
    const Outcome outcome = call.service_->serve(call, Blocking::forbidden);
    if (outcome == Outcome::parked) return;
    if (outcome != Outcome::needs_worker && outcome != Outcome::needs_worker_briefly) {
        replace_reply_if_failed(call, outcome);
        return connection_of(call).finish(call);
    }
    call.stage_ = ServedCall::Stage::on_worker;
    call.brief = outcome == Outcome::needs_worker_briefly;
    if (for_workers_.empty() && brief_for_workers_.empty()) reactor_.defer(submit_task_);
    (call.brief ? brief_for_workers_ : for_workers_).push_back(call);
}

void Dispatcher::submit_to_workers() {
    std::unique_lock lock(returns_mutex_);
    on_workers_ += for_workers_.size() + brief_for_workers_.size();
    brief_on_workers_ += brief_for_workers_.size();
    const bool batching = brief_on_workers_ > 1;
    lock.unlock();
    reactor_.note_workers(true);
    if (!brief_for_workers_.empty()) (own_workers_ ? *own_workers_ : workers_).submit(brief_for_workers_);
    if (!for_workers_.empty()) workers_.submit(for_workers_);
    if (batching) watch_for_stragglers();
}

void Dispatcher::serve_on_worker(ServedCall& call) {
    const bool brief = call.brief;
    const Outcome outcome = call.service_->serve(call, Blocking::allowed);
    if (outcome == Outcome::parked) return return_from_worker(nullptr, brief);
    replace_reply_if_failed(call, outcome);
    return_from_worker(&call, brief);
}

void Dispatcher::return_from_worker(ServedCall* call, bool brief) {
    std::unique_lock lock(returns_mutex_);
    --on_workers_;
    brief_on_workers_ -= brief ? 1 : 0;
    if (call != nullptr) {
        returns_.push_back(*call);
        returns_bytes_ += call->message_bytes + call->reply.position();
    }
    const bool more_to_come = brief && brief_on_workers_ > 0 && returns_bytes_ < return_batch_bytes;
    if (more_to_come || returns_.empty() || std::exchange(returns_posted_, true)) return;
    lock.unlock();
    reactor_.post(returns_task_);
}

void Dispatcher::on_returns_posted() {
    {
        const std::lock_guard lock(returns_mutex_);
        returns_posted_ = false;
    }
    collect_returns();
}

void Dispatcher::collect_returns() {
    TaskList calls;
    std::unique_lock lock(returns_mutex_);
    calls.swap(returns_);
    returns_bytes_ = 0;
    reactor_.note_workers(on_workers_ > 0);
    const bool batching = brief_on_workers_ > 1;
    lock.unlock();
    if (batching) watch_for_stragglers();
    while (!calls.empty()) {
        auto& call = static_cast<ServedCall&>(calls.front());
        calls.pop_front();
        connection_of(call).finish(call);
    }
}

void Dispatcher::watch_for_stragglers() {
    if (straggler_timer_) return;
    straggler_timer_ = reactor_.after(straggler_wait, [this] {
        straggler_timer_.reset();
        collect_returns();
    });
}

bool Dispatcher::adopt(std::shared_ptr<ServedConnection> connection) {
    const ConnectionId id = connection->id();
    const std::lock_guard lock(connections_mutex_);
    connections_.emplace(id, std::move(connection));
    return !stopping_;
}

void Dispatcher::retire(ServedConnection& connection) {
    if (retiring_.empty()) reactor_.defer(reap_task_);
    retiring_.push_back(connection.shared_from_this());
}

void Dispatcher::reap() {
    for (const auto& connection : std::exchange(retiring_, {})) {
        if (!static_cast<ServedConnection&>(*connection).retire()) continue;
        const std::lock_guard lock(connections_mutex_);
        connections_.erase(connection->id());
    }
}

void Dispatcher::drop_all() {
    stopping_ = true;
    for (const auto& connection : connections()) connection->drop();
}

bool Dispatcher::drained() const {
    const std::scoped_lock lock(returns_mutex_, connections_mutex_);
    return connections_.empty() && on_workers_ == 0 && !returns_posted_;
}

std::vector<std::shared_ptr<ServedConnection>> Dispatcher::connections() const {
    std::vector<std::shared_ptr<ServedConnection>> all;
    const std::lock_guard lock(connections_mutex_);
    all.reserve(connections_.size());
    for (const auto& entry : connections_) all.push_back(entry.second);
    return all;
}

}  // namespace sluice::rpc
