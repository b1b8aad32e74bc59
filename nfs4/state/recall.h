#pragma once

#include "nfs4/state/file.h"

namespace sluice::nfs4::state {

/// State that the server can ask back: a delegation or a layout (RFC 8881 10.4.4, 12.5.5).
struct Recallable : State {
    /// Asks for it back, once. The file's mutex is held.
    void recall();
    /// Recalls it anew, if the client has agreed to the last recall. The file's mutex is held.
    void remind();
    /// Repeats a recall that did not get through. Returns whether the state is overdue and must be revoked.
    [[nodiscard]] bool follow_up();
    [[nodiscard]] bool recalled() const { return deadline_.has_value(); }
    /// The client says that it has no such state, which is about to end. The file's mutex is held.
    [[nodiscard]] bool forgotten() const { return forgotten_; }

    callback::ReferringCall granted_by;

protected:
    /// How long a revoked state is kept. A client that has forgotten it never frees it, and would be flagged for ever.
    static constexpr int revoked_leases = 2;

    /// These run with the file's mutex held.
    virtual callback::Callback new_recall() = 0;
    /// The client should have returned it unasked.
    [[nodiscard]] virtual bool abandoned() const = 0;
    [[nodiscard]] virtual bool needs_reminders() const { return false; }

private:
    void send();
    void send_later();
    void on_answer(Status status, const callback::ReferringCall& basis);

    std::optional<Instant> deadline_;
    std::vector<std::byte> message_;
    /// Set while the client has agreed and the state is still out.
    std::optional<Instant> reminder_due_;
    bool must_resend_ = false;
    bool forgotten_ = false;
    unsigned denials_ = 0;
};

/// Recalls the file's delegations and layouts that `chosen` picks, whoever holds them, and does not wait. A layout that
/// is being prepared is not granted.
void recall_where(File& file, const std::function<bool(const State&)>& chosen);

/// Recalls those of `held` that belong to other clients and that `in_the_way` picks. Fails with must_wait if there are
/// any. The file's mutex is held.
template <class T>
NfsResult<> recall_rivals(File& file, const std::vector<std::shared_ptr<T>>& held, Origin& origin, auto in_the_way) {
    bool any = false;
    for (const auto& state : held) {
        if (state->client == origin.client || !in_the_way(*state)) continue;
        any = true;
        if (state->client->expired()) {
            origin.expired_rivals.push_back(state->client);
        } else {
            state->recall();
        }
    }
    if (!any) return {};
    file.table.mark_contended(file.key);
    return origin.wait_for(file.shared_from_this(), file.changed);
}

}  // namespace sluice::nfs4::state
