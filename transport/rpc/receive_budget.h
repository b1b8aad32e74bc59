#pragma once

#include <algorithm>
#include <cstdint>

namespace sluice::rpc {

/// Keeps callbacks within the Receives that an RDMA client has to spare. Linux keeps 32 beyond its forward credits,
/// and posts new ones only while it handles a forward reply. docs/callbacks.md has the proof.
class ReceiveBudget {
public:
    /// How many callbacks had been sent before some forward reply.
    enum class Mark : std::uint64_t {};

    static constexpr std::uint64_t spare_receives = 32;
    /// One for each connection that the prompted call may take, and a last resort.
    static constexpr std::uint64_t prompts = 16 + 1;
    /// One Receive is kept for the callback whose answer shows that the next forward reply has been handled.
    static constexpr std::uint64_t between_replies = spare_receives - 1;

    void reply_sent() { last_reply_ = sent_; }
    /// Returns the mark to pass to callback_answered().
    [[nodiscard]] Mark callback_sent() {
        ++sent_;
        return Mark{last_reply_};
    }
    /// A client handles messages in order, so it has handled the reply that came before this callback.
    void callback_answered(Mark mark) { handled_reply_ = std::max(handled_reply_, static_cast<std::uint64_t>(mark)); }

    [[nodiscard]] std::uint64_t callbacks_left() const { return left_within(between_replies - prompts); }
    [[nodiscard]] std::uint64_t prompts_left() const { return left_within(between_replies); }

private:
    [[nodiscard]] std::uint64_t left_within(std::uint64_t allowance) const {
        return std::min(allowance - std::min(allowance, sent_ - last_reply_),
                        spare_receives - (sent_ - handled_reply_));
    }

    // A new connection has no spare Receives until its first forward reply, so it starts with the budget spent.
    std::uint64_t sent_ = between_replies;
    std::uint64_t last_reply_ = 0;
    std::uint64_t handled_reply_ = 0;
};

}  // namespace sluice::rpc
