#include "transport/rpc/ledger.h"

#include <fmt/core.h>

namespace sluice::rpc {

std::string Ledger::to_string() const {
    return fmt::format(
        "calls: {} granted, {} in use, peak {}; callbacks: window {} (client grants {}), {} outstanding, peak {}, "
        "{} queued, {} sent{}",
        calls.granted, calls.in_use, calls.peak, callbacks.window, callbacks.client_grant, callbacks.outstanding,
        callbacks.peak, callbacks.queued, callbacks.sent,
        callbacks.budget ? fmt::format(", {} more allowed before the next reply", *callbacks.budget) : "");
}

}  // namespace sluice::rpc
