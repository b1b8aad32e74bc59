#include "nfs4/callback/back_channel.h"

#include <algorithm>

#include "transport/rpc/header_codec.h"

namespace sluice::nfs4::callback {
namespace {

constexpr std::uint32_t callback_version = 1;
constexpr std::uint32_t compound_procedure = 1;
constexpr std::uint32_t max_slots = 128;

template <class Slots>
BackChannel::Slot* find_slot(Slots&& slots, auto&& matches) {
    const auto found = std::find_if(slots.begin(), slots.end(), matches);
    return found == slots.end() ? nullptr : &*found;
}

}  // namespace

BackChannel::BackChannel(const SessionId& id, std::uint32_t minor_version, const ChannelAttributes& limits,
                         std::uint32_t prompt_slot)
    : id_(id),
      minor_version_(minor_version),
      limits_(limits),
      prompt_slot_(prompt_slot),
      slots_(std::min(limits.slots, max_slots)),
      usable_slots_(slots_.size()) {}

void BackChannel::set_security(std::uint32_t program, const CallbackSecurityList& offered) {
    const auto chosen = std::find_if(offered.begin(), offered.end(),
                                     [](const CallbackSecurity& one) { return one.flavor != rpc::Flavor::gss; });
    program_ = program;
    has_credential_ = offered.empty() || chosen != offered.end();
    credential_ = chosen == offered.end() ? rpc::Credential{} : rpc::Credential{chosen->flavor, chosen->sys};
    machine_ = std::exchange(credential_.sys.machine, {});
    if (health_ == Health::refused) health_ = Health::good;
}

BackChannel::Slot* BackChannel::slot_to_resend() {
    return find_slot(slots_, [](const Slot& slot) { return slot.pending && !slot.route; });
}

BackChannel::Slot* BackChannel::free_slot() {
    return find_slot(slots().first(usable_slots_), [](const Slot& slot) { return !slot.pending; });
}

BackChannel::Slot* BackChannel::slot_sent_by(Route route) {
    return find_slot(slots_, [&](const Slot& slot) { return slot.route == route; });
}

PendingPtr BackChannel::make_prompt(Instant now) const {
    return std::make_unique<Pending>(
        Pending{.operation = xdr::encode(CbRecallSlot::op, CbRecallSlot{prompt_slot_}), .queued_at = now});
}

bool BackChannel::encode(const Slot& slot, rpc::Xid xid, xdr::Encoder& message) const {
    const Pending& pending = *slot.pending;
    rpc::CallHeader header{xid, program_, callback_version, compound_procedure, credential_};
    header.credential.sys.machine = machine_;
    rpc::encode_call(message, header);

    CbSequence sequence{.session = id_, .sequence = slot.sequence, .slot = index_of(slot)};
    for (const Slot& other : slots_) {
        if (other.pending) sequence.highest_slot = index_of(other);
    }
    if (pending.referring) sequence.referring.push_back({pending.referring->session, {pending.referring->slot}});
    constexpr std::uint32_t unused_callback_ident = 0;
    const std::uint32_t operations = pending.operation.empty() ? 1 : 2;
    message(std::string_view{}, minor_version_, unused_callback_ident, operations, CbSequence::op, sequence);
    message.append(pending.operation);

    if (message.ok() && message.position() <= limits_.max_request_bytes && operations <= limits_.max_operations) {
        return true;
    }
    message.rewind(0);
    return false;
}

BackChannel::Answer BackChannel::decode(Slot& slot, Result<xdr::Decoder> reply) {
    xdr::Decoder results = reply.value_or(xdr::Decoder{});
    Status overall{};
    Bytes tag;
    std::uint32_t count = 0;
    results(overall, tag, count);
    Status status = overall;
    if (count > 0) {
        results.require(results.read<CallbackOp>() == CbSequence::op);
        results(status);
    }
    if (results.ok() && status != Status::ok) return sequence_failed(slot, status);

    const auto echo = results.read<CbSequenceResult>();
    if (!results.ok()) return sequence_failed(slot, Status::badxdr);
    if (echo.session != id_ || echo.slot != index_of(slot) || echo.sequence != slot.sequence) {
        return sequence_failed(slot, Status::seq_misordered);
    }
    ++slot.sequence;
    usable_slots_ = std::min<std::size_t>(slots_.size(), std::size_t{echo.target_highest_slot} + 1);
    if (health_ == Health::refused) health_ = Health::good;
    if (slot.pending->operation.empty()) return {Answer::Kind::final};

    status = overall;
    if (count > 1) {
        CallbackOp op{};
        results(op, status);
    }
    if (!results.ok() || (count < 2 && status == Status::ok)) status = Status::badxdr;
    return {status == Status::retry_uncached_rep ? Answer::Kind::forgotten : Answer::Kind::final, status, results};
}

BackChannel::Answer BackChannel::sequence_failed(Slot& slot, Status status) {
    switch (status) {
        case Status::retry_uncached_rep:
        case Status::seq_false_retry: ++slot.sequence; return {Answer::Kind::forgotten};
        case Status::seq_misordered:
        case Status::badslot:
        case Status::bad_high_slot: health_ = Health::faulty; break;
        // The client is draining the session, or has not yet seen the reply that created it.
        case Status::delay:
        case Status::badsession: break;
        default:
            if (health_ == Health::good) health_ = Health::refused;
    }
    return {Answer::Kind::not_taken};
}

}  // namespace sluice::nfs4::callback
