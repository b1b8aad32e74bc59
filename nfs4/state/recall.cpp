#include "nfs4/state/recall.h"

#include "nfs4/state/delegations.h"
#include "nfs4/state/layouts.h"

namespace sluice::nfs4::state {
namespace {

constexpr std::chrono::milliseconds resend_pause{200};
constexpr std::chrono::seconds reminder_pause{1};
/// A client can deny a delegation that it has received but not yet filed, so one denial proves nothing.
constexpr unsigned denials_believed = 4;

}  // namespace

void Recallable::recall() {
    if (recalled()) return;
    // A client whose lease has run out keeps state only as a courtesy, and a local process may be waiting.
    deadline_ = file->table.clock.now() + (client->expired() ? Duration::zero() : file->table.lease);
    file->table.look_again(*this, *deadline_);
    message_ = new_recall().operation;
    send();
}

void Recallable::remind() {
    if (!std::exchange(reminder_due_, std::nullopt)) return;
    message_ = new_recall().operation;
    send();
}

void Recallable::send() {
    const std::weak_ptr<State> weak = weak_from_this();
    const bool queued = client->callbacks.submit({
        .operation = message_,
        .urgency = callback::Callback::Urgency::recall,
        .referring = granted_by,
        .still_wanted = [weak] { return !weak.expired(); },
        .done =
            [weak, basis = granted_by](Status status, xdr::Decoder& /*results*/) {
                if (const StateRef state = weak.lock()) static_cast<Recallable&>(*state).on_answer(status, basis);
            },
    });
    if (!queued) send_later();
}

void Recallable::send_later() {
    must_resend_ = true;
    file->table.look_again(*this, file->table.clock.now() + resend_pause);
}

void Recallable::on_answer(Status status, const callback::ReferringCall& basis) {
    if (status == Status::ok && !needs_reminders()) return;
    const bool denied = status == Status::badhandle || status == Status::bad_stateid;
    {
        const std::lock_guard lock(file->mutex);
        if (!live()) return;
        if (status == Status::ok) {
            reminder_due_ = file->table.clock.now() + reminder_pause;
            return file->table.look_again(*this, *reminder_due_);
        }
        // A denial says nothing of a grant that crossed it. And once the reply to a partial return has overtaken a
        // recall, the client would refuse that recall for ever.
        if (status == Status::old_stateid || (status == Status::nomatching_layout && basis != granted_by)) {
            message_ = new_recall().operation;
            return send_later();
        }
        forgotten_ = status == Status::nomatching_layout || (denied && ++denials_ == denials_believed);
        if (!forgotten_) return send_later();
    }
    end(Ending::returned);
}

bool Recallable::follow_up() {
    const std::lock_guard lock(file->mutex);
    const Instant now = file->table.clock.now();
    if (standing == Standing::revoked) {
        const Instant forgotten_at = recalled() ? *deadline_ + revoked_leases * file->table.lease : now;
        now >= forgotten_at ? client->drop(*this) : file->table.look_again(*this, forgotten_at);
    }
    if (!live()) return false;
    if (!recalled()) {
        if (abandoned()) recall();
        return false;
    }
    if (now >= *deadline_) return true;
    if (std::exchange(must_resend_, false)) send();
    if (reminder_due_ && now >= *reminder_due_) remind();
    file->table.look_again(*this, std::min(*deadline_, reminder_due_.value_or(*deadline_)));
    return false;
}

void recall_where(File& file, const std::function<bool(const State&)>& chosen) {
    const std::lock_guard lock(file.mutex);
    ++file.layout_recalls;
    const auto recall = [&](const auto& held) {
        for (const auto& state : held) {
            if (chosen(*state)) state->recall();
        }
    };
    recall(file.delegations);
    recall(file.layouts);
}

}  // namespace sluice::nfs4::state
