#include "nfs4/state/session.h"

namespace sluice::nfs4::state {

std::uint32_t Session::slots_for(std::uint32_t credits) {
    return std::clamp(credits, 2U, limits::slots_per_session + 1) - 1;
}

Session::Session(const SessionId& session_id, ClientRef owner, const ChannelAttributes& attributes)
    : id(session_id), client(std::move(owner)), fore(attributes), place_(client->quotas.sessions) {
    grow_to(attributes.slots);
}

void Session::grow_to(std::size_t count) {
    const std::lock_guard lock(mutex_);
    for (; slot_count_ < count; ++slot_count_) {
        std::unique_ptr<Slot>& slot = slots_.at(slot_count_);
        slot = std::make_unique<Slot>();
        slot->reply_bytes = Charge(client->quotas.reply_cache_bytes, 0);
    }
}

NfsResult<Session::Admission> Session::admit(const Sequence& sequence, const Fingerprint& fingerprint,
                                             std::uint32_t credits, Origin& origin) {
    if (sequence.slot >= slot_count_) return fail(Status::badslot);
    Slot& slot = *slots_[sequence.slot];
    const std::lock_guard lock(slot.mutex);
    Admission admission;
    bool is_squeezed = false;

    if (slot.used && sequence.sequence == slot.sequence) {
        if (fingerprint != slot.fingerprint) return fail(Status::seq_false_retry);
        if (slot.busy) {
            slot.awaited = true;
            return origin.wait_for(shared_from_this(), slot_finished_);
        }
        admission.kind = slot.reply.empty() ? Admission::Kind::uncached_retry : Admission::Kind::cached_retry;
        admission.cached_reply = slot.reply;
    } else if (sequence.sequence == slot.sequence + 1 && !slot.busy) {
        // The first slot always works, so that no client is shut out. Other calls never look at the shared counts.
        admission.keeps_reply = fingerprint.is_cached();
        is_squeezed = admission.keeps_reply && !make_room_for_reply(std::max(sequence.slot, sequence.highest_slot));
        if (is_squeezed && sequence.slot > 0) return fail(Status::delay);
        slot.sequence = sequence.sequence;
        slot.used = slot.busy = true;
        slot.fingerprint = fingerprint;
    } else {
        return fail(Status::seq_misordered);
    }

    // A client that fills its slots gets more, and is asked to use fewer when its credits fall.
    const std::size_t allowed = is_squeezed ? 1 : slots_for(credits);
    const std::size_t needed = std::size_t{sequence.slot} + 1;
    if (needed == slot_count_ && needed < allowed) grow_to(std::min(allowed, needed + needed / 4));
    const std::size_t count = slot_count_;
    admission.highest_slot = static_cast<std::uint32_t>(count - 1);
    admission.target_highest_slot = static_cast<std::uint32_t>(std::min(count, allowed) - 1);
    return admission;
}

void Session::finish(std::uint32_t slot, Bytes reply) {
    Slot& finished = *slots_[slot];
    const std::lock_guard lock(finished.mutex);
    finished.busy = false;
    if (!destroyed) finished.reply.assign(reply.begin(), reply.end());
    finished.reply_bytes.set(finished.reply.capacity());
    if (std::exchange(finished.awaited, false)) slot_finished_.raise();
}

void Session::destroy() {
    destroyed = true;
    forget_replies_from(0);
    const std::lock_guard lock(mutex_);
    place_.set(0);
}

bool Session::make_room_for_reply(std::uint32_t highest_slot) {
    const Quota& quota = *client->quotas.reply_cache_bytes;
    if (quota.has_room(limits::cached_reply_bytes)) return true;
    forget_replies_from(std::size_t{highest_slot} + 1);  // RFC 8881 2.10.6.1
    return quota.has_room(limits::cached_reply_bytes);
}

void Session::forget_replies_from(std::size_t first_slot) {
    for (std::size_t index = first_slot; index < slot_count_; ++index) {
        Slot& slot = *slots_[index];
        const std::lock_guard lock(slot.mutex);
        slot.reply = std::vector<std::byte>();
        slot.reply_bytes.set(0);
    }
}

NfsResult<> Session::bind(rpc::Connection& connection) {
    if (is_bound(connection)) return {};
    const std::lock_guard lock(mutex_);
    std::erase_if(connections_, [](const auto& earlier) { return earlier.connection.expired(); });
    if (connections_.size() >= limits::connections_per_session) return fail(Status::delay);
    connections_.push_back({connection.weak_from_this(), connection.peer()});
    return {};
}

bool Session::is_bound(const rpc::Connection& connection) const {
    const auto wanted = connection.weak_from_this();
    const std::lock_guard lock(mutex_);
    // Compared without locking, which could make this thread a connection's last owner.
    return std::ranges::any_of(connections_, [&](const auto& bound) {
        return !bound.connection.owner_before(wanted) && !wanted.owner_before(bound.connection);
    });
}

std::vector<Peer> Session::peers() const {
    const std::lock_guard lock(mutex_);
    std::vector<Peer> peers(connections_.size());
    std::ranges::transform(connections_, peers.begin(), &Bound::peer);
    return peers;
}

}  // namespace sluice::nfs4::state
