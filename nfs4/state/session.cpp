#include "nfs4/state/session.h"

#include "nfs4/state/limits.h"

namespace sluice::nfs4::state {

std::uint32_t Session::slots_for(std::uint32_t credits) {
    return std::clamp(credits, 2U, limits::slots_per_session + 1) - 1;
}

Session::Session(const SessionId& session_id, ClientRef owner, const ChannelAttributes& attributes)
    : id(session_id), client(std::move(owner)), fore(attributes), slots_(attributes.slots) {}

NfsResult<Session::Admission> Session::admit(const Sequence& sequence, const Fingerprint& fingerprint,
                                             std::uint32_t credits, Origin& origin) {
    const std::lock_guard lock(mutex_);
    if (sequence.slot >= slots_.size()) return fail(Status::badslot);
    Slot& slot = slots_[sequence.slot];
    Admission admission;

    if (slot.used && sequence.sequence == slot.sequence) {
        if (fingerprint != slot.fingerprint) return fail(Status::seq_false_retry);
        if (slot.busy) {
            slot.awaited = true;
            return origin.wait_for(shared_from_this(), slot_finished_);
        }
        admission.kind = slot.reply.empty() ? Admission::Kind::uncached_retry : Admission::Kind::cached_retry;
        admission.cached_reply = slot.reply;
    } else if (sequence.sequence == slot.sequence + 1 && !slot.busy) {
        slot.sequence = sequence.sequence;
        slot.used = slot.busy = true;
        slot.fingerprint = fingerprint;
    } else {
        return fail(Status::seq_misordered);
    }

    // A client that fills its slots gets more, and is asked to use fewer when its credits fall.
    const std::size_t allowed = slots_for(credits);
    if (sequence.slot + 1 == slots_.size() && slots_.size() < allowed) {
        slots_.resize(std::min(allowed, slots_.size() + slots_.size() / 4));
    }
    admission.highest_slot = static_cast<std::uint32_t>(slots_.size() - 1);
    admission.target_highest_slot = static_cast<std::uint32_t>(std::min(slots_.size(), allowed) - 1);
    return admission;
}

void Session::finish(std::uint32_t slot, Bytes reply) {
    const std::lock_guard lock(mutex_);
    slots_[slot].busy = false;
    slots_[slot].reply.assign(reply.begin(), reply.end());
    if (std::exchange(slots_[slot].awaited, false)) slot_finished_.raise();
}

NfsResult<> Session::bind(rpc::Connection& connection) {
    if (is_bound(connection)) return {};
    const std::lock_guard lock(mutex_);
    std::erase_if(connections_, [](const auto& earlier) { return earlier.expired(); });
    if (connections_.size() >= limits::connections_per_session) return fail(Status::delay);
    connections_.push_back(connection.weak_from_this());
    return {};
}

bool Session::is_bound(const rpc::Connection& connection) const {
    const auto wanted = connection.weak_from_this();
    const std::lock_guard lock(mutex_);
    // Compared without locking, which could make this thread a connection's last owner.
    return std::ranges::any_of(
        connections_, [&](const auto& bound) { return !bound.owner_before(wanted) && !wanted.owner_before(bound); });
}

}  // namespace sluice::nfs4::state
