#include "nfs4/client/session.h"

#include <fmt/core.h>

#include <random>

namespace sluice::nfs4::client {
namespace {

constexpr std::uint32_t max_message_bytes = max_io_bytes + 8 * kibibyte;
constexpr std::uint32_t max_small_message_bytes = 4 * kibibyte;
constexpr std::uint32_t max_operations = 64;

std::string new_owner() {
    std::random_device random;
    return fmt::format("sluice {:08x}{:08x}{:08x}", random(), random(), random());
}

ChannelAttributes channel_attributes(std::uint32_t message_bytes, std::uint32_t slots) {
    return {.max_request_bytes = message_bytes,
            .max_response_bytes = message_bytes,
            .max_cached_response_bytes = max_small_message_bytes,
            .max_operations = max_operations,
            .slots = slots};
}

}  // namespace

NfsResult<Session> Session::open(Channel channel, SessionOptions options) {
    Session session(std::move(channel));
    TRY(session.create(options));
    if (!options.reclaiming) {
        // A client that the server already knows has said so before.
        const Status status = session.run(ReclaimComplete{}).status();
        if (status != Status::ok && status != Status::complete_already) return fail(status);
    }
    return session;
}

NfsResult<> Session::create(SessionOptions& options) {
    if (options.owner.empty()) options.owner = new_owner();
    TRY_LET(identity, channel_.call(ExchangeId{options.boot, options.owner, options.exchange_flags}));
    client_ = identity.client;
    server_flags_ = identity.flags;

    TRY_LET(granted,
            channel_.call(CreateSession{.client = client_,
                                        .sequence = identity.sequence,
                                        .flags = options.on_callback ? session_flag::back_channel : 0,
                                        .fore = channel_attributes(max_message_bytes, options.slots),
                                        .back = channel_attributes(max_small_message_bytes, options.callback_slots),
                                        .callback_program = BackChannel::program,
                                        .callback_security = {{.flavor = rpc::Flavor::none}}}));
    granted_ = granted;
    slots_.resize(std::min(options.slots, granted.fore.slots));
    for (auto slot = static_cast<std::uint32_t>(slots_.size()); slot > 0; --slot) free_slots_.push_back(slot - 1);

    if (options.on_callback) {
        back_channel_ =
            std::make_unique<BackChannel>(granted.session, options.callback_slots, std::move(options.on_callback));
        listen_for_callbacks();
    }
    return {};
}

void Session::listen_for_callbacks() {
    channel_.requester().on_callback(
        [back = back_channel_.get()](const rpc::CallHeader& header, xdr::Decoder& arguments, xdr::Encoder& reply) {
            if (header.procedure == compound_procedure) back->serve(arguments, reply);
        });
}

NfsResult<> Session::close() {
    lost_ = true;
    TRY(channel_.call(DestroySession{granted_.session}));
    TRY(channel_.call(DestroyClientId{client_}));
    return {};
}

NfsResult<> Session::reconnect(Channel channel) {
    using enum BindConnToSession::Direction;
    channel_ = std::move(channel);
    if (back_channel_) listen_for_callbacks();
    TRY(channel_.call(BindConnToSession{granted_.session, back_channel_ ? fore_or_both : fore}));
    return {};
}

NfsResult<Compound> Session::begin() {
    if (free_slots_.empty()) return fail(is_broken() ? Status::io : Status::delay);
    const std::uint32_t slot = free_slots_.back();
    highest_used_slot_ = outstanding() == 0 ? slot : std::max(highest_used_slot_, slot);
    return channel_.begin().add(Sequence{granted_.session, slots_[slot].next_sequence, slot, highest_used_slot_});
}

NfsResult<> Session::submit(std::uint64_t tag, const Compound& compound) {
    TRY_LET(xid, channel_.submit(compound));
    Slot& slot = slots_[free_slots_.back()];
    free_slots_.pop_back();
    slot.xid = xid;
    slot.tag = tag;
    return {};
}

NfsResult<Session::Completion> Session::receive() {
    TRY_LET(reply, channel_.receive());
    return complete(reply);
}

std::optional<Session::Completion> Session::poll(std::chrono::milliseconds patience) {
    auto reply = channel_.poll(patience);
    if (!reply) return std::nullopt;
    const auto completion = complete(*reply);
    return completion ? std::optional(*completion) : std::nullopt;
}

Results Session::wait_for(std::uint64_t tag) {
    while (const auto completion = receive()) {
        if (completion->tag == tag) return completion->results;
    }
    return Results(Status::io);
}

NfsResult<Session::Completion> Session::complete(Channel::Reply& reply) {
    const auto sequence = reply.results.read<Sequence>();
    // A failed SEQUENCE does not name its slot.
    const auto first = slots_.begin() + (sequence && sequence->slot < slots_.size() ? sequence->slot : 0);
    const auto slot = std::find_if(first, slots_.end(), [&](const Slot& each) { return each.xid == reply.xid; });
    if (slot == slots_.end()) {
        lost_ = true;
        return fail(Status::io);
    }
    slot->xid.reset();
    free_slots_.push_back(static_cast<std::uint32_t>(slot - slots_.begin()));

    if (!sequence) {
        const Status status = sequence.error().status;
        lost_ = lost_ || (status != Status::delay && status != Status::req_too_big && status != Status::too_many_ops);
        return Completion{slot->tag, Results(status)};
    }
    ++slot->next_sequence;
    status_flags_ = sequence->flags;
    return Completion{slot->tag, reply.results};
}

}  // namespace sluice::nfs4::client
