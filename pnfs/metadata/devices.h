#pragma once

#include "pnfs/metadata/fleet.h"
#include "pnfs/metadata/layout_types.h"

namespace sluice::pnfs::metadata {

/// The devices that layouts name. Any thread may call it, and no call blocks.
///
/// An ID is derived from what it stands for, so it never changes its meaning and needs no notification. It also
/// depends on each server's boot: Linux shuns a device for two minutes after a failure, but not a new one.
class Devices {
public:
    struct Device {
        nfs4::DeviceId id{};
        nfs4::LayoutType type{};
        std::vector<std::byte> body;
    };
    /// Each layout holds those that it names.
    using Ref = std::shared_ptr<const Device>;

    Devices(const Fleet& fleet, const Mac& key) : fleet_(fleet), key_(key) {}

    /// One store for each stripe position, or the one store of a mirror. Null if any has no address.
    Ref intern(nfs4::LayoutType type, const std::vector<StoreId>& stores);
    [[nodiscard]] Ref find(const nfs4::DeviceId& id) const;
    /// The store of a mirror's device, even if an earlier incarnation named it.
    [[nodiscard]] static StoreId store_of(const nfs4::DeviceId& id);

private:
    const Fleet& fleet_;
    const Mac& key_;
    mutable std::mutex mutex_;
    std::map<nfs4::DeviceId, Ref> devices_;
};

}  // namespace sluice::pnfs::metadata
