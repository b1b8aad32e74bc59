#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <unordered_map>

#include "base/buffer_pool.h"
#include "transport/rdma/header.h"
#include "transport/verbs/handles.h"

namespace sluice::verbs {

/// A device that librdmacm has opened, and our protection domain on it. Whatever is made on the device shares its
/// ownership. Any thread may use it.
class Device {
public:
    [[nodiscard]] static Result<std::shared_ptr<Device>> open(ibv_context& context);
    Device(ibv_context& context, ProtectionDomain domain, const ibv_device_attr& limits);
    ~Device();

    [[nodiscard]] ibv_context* context() const { return &context_; }
    [[nodiscard]] ibv_pd* domain() const { return domain_.get(); }
    [[nodiscard]] const ibv_device_attr& limits() const { return limits_; }
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] bool is_iwarp() const { return context_.device->transport_type == IBV_TRANSPORT_IWARP; }

    /// librdmacm may close a device once no id is bound to it.
    void keep_open_with(CmId bound) { keeper_ = std::move(bound); }
    void mark_removed() { removed_ = true; }

private:
    ibv_context& context_;
    CmId keeper_;
    ProtectionDomain domain_;
    const ibv_device_attr limits_;
    const std::string name_;
    std::atomic<bool> removed_{false};
};

/// Registers a pool's slabs with a device. Any thread may use it.
class Registrations final : public BufferPool::Registrar {
public:
    Registrations(std::shared_ptr<Device> device, unsigned access) : device_(std::move(device)), access_(access) {}

    Result<std::uint32_t> add(MutableBytes slab) override;
    void remove(MutableBytes slab) override;
    [[nodiscard]] rdma::RemoteKey remote_key(std::uint32_t local_key) const;

private:
    const std::shared_ptr<Device> device_;
    const unsigned access_;
    mutable std::mutex mutex_;
    std::unordered_map<const std::byte*, MemoryRegion> regions_;
    std::unordered_map<std::uint32_t, rdma::RemoteKey> remote_keys_;  // by local key
    bool has_warned_ = false;
};

}  // namespace sluice::verbs
