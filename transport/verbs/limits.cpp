#include "transport/verbs/limits.h"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "transport/rdma/send_queue.h"
#include "transport/verbs/completions.h"

namespace sluice::verbs {
namespace {

/// Enough for a few clients with a few large calls each.
constexpr rlim_t min_locked_bytes = 64 * mebibyte;

bool may_lock_any_amount() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    return syscall(SYS_capget, &header, sets.data()) == 0 && (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
}

std::optional<std::string> memlock_obstacle() {
    rlimit limit{};
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= min_locked_bytes) return std::nullopt;
    if (may_lock_any_amount()) return std::nullopt;
    return fmt::format("RDMA needs a memlock limit of at least {} MiB, and this process has {} KiB; {}",
                       min_locked_bytes / mebibyte, limit.rlim_cur / kibibyte, memlock_remedy);
}

}  // namespace

std::optional<std::string> find_obstacle(const config::Rdma& settings, const DeviceLimits& device) {
    const std::int64_t completions = std::min<std::int64_t>(device.completion_entries, Completions::max_entries);
    const std::int64_t receives = std::min<std::int64_t>(device.queue_entries, completions - rdma::SendQueue::depth);
    if (std::int64_t{settings.credits} + settings.callback_credits <= receives) return std::nullopt;
    return fmt::format(
        "rdma.credits = {} and rdma.callback_credits = {} need a Receive each, and a connection on {} can have {}; "
        "lower them until their sum fits",
        settings.credits, settings.callback_credits, device.name, receives);
}

bool has_device() {
    int count = 0;
    const DeviceList devices(ibv_get_device_list(&count));
    return devices && count > 0;
}

std::optional<std::string> find_obstacle(const config::Rdma& settings) {
    int count = 0;
    const DeviceList devices(ibv_get_device_list(&count));
    if (!devices || count == 0) return std::nullopt;
    for (ibv_device* device : std::span(devices.get(), count)) {
        const Context context(ibv_open_device(device));
        ibv_device_attr limits{};
        if (!context || ibv_query_device(context.get(), &limits) != 0) continue;
        auto obstacle = find_obstacle(settings, {ibv_get_device_name(device), limits.max_qp_wr, limits.max_cqe});
        if (obstacle) return obstacle;
    }
    return memlock_obstacle();
}

}  // namespace sluice::verbs
