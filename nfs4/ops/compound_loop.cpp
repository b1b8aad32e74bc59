#include "nfs4/ops/compound_loop.h"

#include "nfs4/ops/operation_table.h"

namespace sluice::nfs4::ops {
namespace {

using Retry = state::Session::Admission::Kind;

constexpr std::size_t max_tag_bytes = 1024;

bool asks_again(Status status) {
    return status >= Status::would_block;
}

bool waits_for_disk(const Compound& compound, const Operation& operation) {
    if (operation.thread != Operation::Thread::worker_to_sync) return operation.thread == Operation::Thread::worker;
    const fs::NodeRef& node = compound.current.node;
    return (!node || !node->exported().traits().in_memory) && operation.may_sync(compound.call.arguments);
}

Status check_position(const Compound& compound, Op op, const Operation& operation) {
    if (compound.index > 0) return op == Op::sequence ? Status::sequence_pos : Status::ok;
    if (op == Op::sequence) return Status::ok;
    if (!operation.sessionless) return Status::op_not_in_session;
    return compound.operations == 1 ? Status::ok : Status::not_only_op;
}

}  // namespace

rpc::Outcome CompoundLoop::serve(Shared& server, rpc::Call& call, Blocking blocking) {
    const bool first_pass = !compound_;
    if (first_pass && !begin(server, call)) return rpc::Outcome::garbage_arguments;
    Compound& compound = *compound_;
    compound.blocking = blocking;
    compound.asked = first_pass ? fs::Asked{call.arrived} : fs::Asked{};
    if (std::exchange(parked_, false)) {
        if (compound.session) --compound.session->parked_calls;
        compound.origin.out_of_time =
            server.clock.now() >= compound.started + Parking::patience || server.parking.closed();
    }
    if (compound.minor_version != 1 && compound.minor_version != 2) return finish(Status::minor_vers_mismatch);

    while (compound.index < compound.operations) {
        switch (const Status status = step()) {
            case Status::ok: break;
            case Status::would_block: return rpc::Outcome::needs_worker;
            case Status::would_block_briefly: return rpc::Outcome::needs_worker_briefly;
            case Status::must_wait: return park();
            default: return finish(status);
        }
        if (compound.admission.kind == Retry::cached_retry) break;
    }
    return finish(Status::ok);
}

bool CompoundLoop::begin(Shared& server, rpc::Call& call) {
    const auto tag = call.arguments.read<Bytes>();
    const auto minor_version = call.arguments.read<std::uint32_t>();
    const auto operations = call.arguments.read<std::uint32_t>();
    if (!call.arguments.ok() || tag.size() > max_tag_bytes) return false;

    Compound& compound = compound_.emplace(server, call);
    compound.started = server.clock.now();
    compound.minor_version = minor_version;
    compound.operations = operations;
    status_at_ = call.reply.position();
    call.reply(Status::ok, tag);
    count_at_ = call.reply.position();
    call.reply(operations);
    return true;
}

Status CompoundLoop::step() {
    Compound& compound = *compound_;
    xdr::Encoder& reply = compound.reply;
    const xdr::Decoder arguments = compound.call.arguments;
    const std::size_t start = reply.position();

    Op op = compound.call.arguments.read<Op>();
    if (find_operation(op, compound.minor_version) == nullptr) op = Op::illegal;
    reply(op, Status::ok);
    Status status = compound.call.arguments.ok() ? execute(op) : Status::badxdr;

    bool again = false;
    if (status == Status::must_wait) again = (status = settle_wait()) == Status::ok;
    if (status != Status::must_wait && asks_again(status) && compound.may_block()) status = Status::delay;
    if (again || asks_again(status)) {
        compound.call.arguments = arguments;
        reply.rewind(start);
        return status;
    }

    if (status != Status::ok) {
        reply.rewind(start);
        compound.call.tail.reset();
        reply(op, status);
        reply.append(compound.failure_body);
        if (op == Op::setattr) reply(Bitmap{});
    }
    compound.server.statistics.count(op, status != Status::ok);
    compound.writer_query.reset();
    ++compound.index;
    return status;
}

Status CompoundLoop::execute(Op op) {
    Compound& compound = *compound_;
    const Operation* operation = find_operation(op, compound.minor_version);
    if (operation == nullptr) return Status::op_illegal;
    if (const Status misplaced = check_position(compound, op, *operation); misplaced != Status::ok) return misplaced;
    if (compound.admission.kind == Retry::uncached_retry) return Status::retry_uncached_rep;

    if (operation->thread != Operation::Thread::reactor) {
        if (!compound.may_block())
            return waits_for_disk(compound, *operation) ? Status::would_block : Status::would_block_briefly;
        // These are the ones that change things, so find out first whether a short result would fit.
        constexpr std::size_t short_result_bytes = 64;
        if (const Status cramped = check_size(short_result_bytes); cramped != Status::ok) return cramped;
    }
    const Status status = operation->run(compound);
    if (status != Status::ok) return status;
    return check_size(compound.room_for_next_failure());
}

Status CompoundLoop::check_size(std::size_t spare) const {
    const Compound& compound = *compound_;
    const std::size_t size = compound.reply.position() + spare;
    if (size > compound.reply_limit) {
        return size > compound.session->fore.max_response_bytes ? Status::rep_too_big : Status::rep_too_big_to_cache;
    }
    return compound.reply.ok() ? Status::ok : Status::delay;
}

Status CompoundLoop::settle_wait() {
    Compound& compound = *compound_;
    if (const auto rivals = std::exchange(compound.origin.expired_rivals, {}); !rivals.empty()) {
        if (!compound.may_block()) return Status::would_block;
        return compound.server.state.discard(rivals) ? Status::ok : Status::delay;
    }
    // Half of a session's slots stay free for the calls that end other clients' waits.
    const state::SessionRef& session = compound.session;
    const bool crowded = session && session->parked_calls > session->fore.slots / 2;
    return compound.origin.out_of_time || crowded ? Status::delay : Status::must_wait;
}

rpc::Outcome CompoundLoop::park() {
    Compound& compound = *compound_;
    parked_ = true;
    if (compound.session) ++compound.session->parked_calls;
    const std::shared_ptr<state::Signal> signal = std::move(compound.origin.signal);
    // From here on another thread may be running this loop.
    compound.server.parking.park(*signal, compound.origin.signal_count, compound.started + Parking::patience,
                                 [&call = compound.call] { call.resume(); });
    return rpc::Outcome::parked;
}

rpc::Outcome CompoundLoop::finish(Status status) {
    Compound& compound = *compound_;
    xdr::Encoder& reply = compound.reply;
    reply.patch(status_at_, status);
    reply.patch(count_at_, compound.index);

    const Instant now = compound.server.clock.now();
    if (compound.session) {
        if (compound.admission.kind == Retry::cached_retry) {
            reply.rewind(status_at_);
            reply.append(compound.admission.cached_reply);
        } else if (compound.admission.kind == Retry::fresh) {
            const bool cache = compound.admission.keeps_reply && reply.ok();
            compound.session->finish(compound.origin.call.slot.slot,
                                     cache ? reply.written().subspan(status_at_) : Bytes{});
        }
        compound.client().end_call(now);
    }
    compound.server.statistics.count_compound(now - compound.started);
    compound_.reset();
    return rpc::Outcome::replied;
}

}  // namespace sluice::nfs4::ops
