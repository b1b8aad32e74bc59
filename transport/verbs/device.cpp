#include "transport/verbs/device.h"

#include <fcntl.h>

#include "base/log.h"
#include "base/unique_fd.h"
#include "transport/verbs/limits.h"

namespace sluice::verbs {

Result<std::shared_ptr<Device>> Device::open(ibv_context& context) {
    ibv_device_attr limits{};
    TRY(check_verb(ibv_query_device(&context, &limits)));
    TRY_LET(domain, own<ProtectionDomain>(ibv_alloc_pd(&context)));
    return std::make_shared<Device>(context, std::move(domain), limits);
}

Device::Device(ibv_context& context, ProtectionDomain domain, const ibv_device_attr& limits)
    : context_(context), domain_(std::move(domain)), limits_(limits), name_(ibv_get_device_name(context.device)) {}

Device::~Device() {
    domain_.reset();
    if (!removed_) return;
    // The removal of a software device waits until every process has closed it, and librdmacm closes it only when it
    // next meets an unknown device. So its descriptors are pointed elsewhere, which leaves them valid for librdmacm.
    const UniqueFd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
    for (const int fd : {context_.cmd_fd, context_.async_fd}) dup3(null.get(), fd, O_CLOEXEC);
}

Result<std::uint32_t> Registrations::add(MutableBytes slab) {
    Result<MemoryRegion> region = own<MemoryRegion>(ibv_reg_mr(device_->domain(), slab.data(), slab.size(), access_));
    const std::lock_guard lock(mutex_);
    if (!region) {
        if (!std::exchange(has_warned_, true)) {
            log::warning("cannot register more memory with {} ({}), so calls wait and grants stay low; {}",
                         device_->name(), std::make_error_code(region.error()).message(), memlock_remedy);
        }
        return fail(region.error());
    }
    const std::uint32_t key = (*region)->lkey;
    remote_keys_[key] = rdma::RemoteKey{(*region)->rkey};
    regions_.emplace(slab.data(), std::move(*region));
    return key;
}

void Registrations::remove(MutableBytes slab) {
    const std::lock_guard lock(mutex_);
    remote_keys_.erase(regions_.extract(slab.data()).mapped()->lkey);
}

rdma::RemoteKey Registrations::remote_key(std::uint32_t local_key) const {
    const std::lock_guard lock(mutex_);
    return remote_keys_.at(local_key);
}

}  // namespace sluice::verbs
