#pragma once

#include "transport/rpc/receive_budget.h"

namespace sluice::rdma {

/// How fast the forward grant may rise. Linux uses a new grant before it posts Receives for it, so each grant must fit
/// in the Receives that are left once its own reply has taken one. This counts them as the client does.
class GrantRamp {
public:
    /// The first reply leaves room for a callback as well: the spare Receives for those come with the first refill.
    [[nodiscard]] std::uint32_t highest_grant() const { return receives_ - (is_first_ ? 2 : 1); }

    void granted(std::uint32_t credits) {
        is_first_ = false;
        if (--receives_ <= credits) receives_ = credits + refill_surplus;
    }

private:
    static constexpr std::uint32_t refill_surplus = rpc::ReceiveBudget::max_grant_step + 1;

    std::uint32_t receives_ = 1 + refill_surplus;
    bool is_first_ = true;
};

}  // namespace sluice::rdma
