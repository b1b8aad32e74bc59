#include "pnfs/metadata/layout_body.h"

namespace sluice::pnfs::metadata {

using nfs4::NfsResult;
using nfs4::Status;

namespace {

std::vector<std::byte> handle_for(FileState& file, Share& first_stop, Serial grant, bool writable) {
    const Self& self = file.context.self;
    Capability capability{
        .incarnation = self.incarnation, .grant = grant, .object = file.placement().object, .writable = writable};
    if (const auto terms = file.issue_ticket(first_stop, grant, writable))
        capability.ticket = {first_stop.store, *terms};
    return capability.sign(self.key.capabilities);
}

NfsResult<std::vector<std::byte>> striped(FileState& file, Serial grant, bool writable,
                                          std::vector<Devices::Ref>& devices) {
    Placement& placement = file.placement();
    std::vector<StoreId> pattern(placement.width);
    for (const Share& share : placement.shares) {
        for (std::uint32_t position = 0; position < placement.width; ++position) {
            if (share.is_current() && placement.stripes_of(share).has_position(position))
                pattern[position] = share.store;
        }
    }
    Share* home = placement.find(pattern.front());
    // Patterns that differ only in where they start share a device.
    const auto start = std::ranges::min_element(pattern);
    const auto first_index = static_cast<std::uint32_t>(pattern.end() - start) % placement.width;
    std::ranges::rotate(pattern, start);
    const Devices::Ref device = file.context.devices.intern(nfs4::LayoutType::files, pattern);
    if (!device || home == nullptr) return fail(Status::layoutunavailable);

    devices.push_back(device);
    const auto handle = handle_for(file, *home, grant, writable);
    return xdr::encode(FilesLayout{device->id, placement.unit_bytes, first_index, 0, {Bytes(handle)}});
}

NfsResult<std::vector<std::byte>> mirrored(FileState& file, Serial grant, bool writable,
                                           std::vector<Devices::Ref>& devices) {
    std::vector<Share*> mirrors = file.readable_mirrors();
    // A reader is better off at this server, which can tell it that the data is lost.
    if (mirrors.empty()) return fail(writable ? Status::layouttrylater : Status::layoutunavailable);
    // Clients do not spread their reads, so each layout prefers another mirror.
    std::ranges::rotate(mirrors, mirrors.begin() + static_cast<std::ptrdiff_t>(random_number() % mirrors.size()));
    for (Share& share : file.placement().shares) {
        if (writable && share.is_current() && std::ranges::count(mirrors, &share) == 0) mirrors.push_back(&share);
    }

    FlexLayout layout;
    std::vector<std::vector<std::byte>> handles;
    for (Share* mirror : mirrors) {
        const Devices::Ref device = file.context.devices.intern(nfs4::LayoutType::flexfiles, {mirror->store});
        if (!device) return fail(Status::layoutunavailable);
        devices.push_back(device);
        const auto efficiency = static_cast<std::uint32_t>(mirrors.size() - handles.size());
        const Bytes handle = handles.emplace_back(handle_for(file, *mirror, grant, writable));
        layout.mirrors.push_back({FlexLayout::Server{device->id, efficiency, nfs4::anonymous_stateid, {handle}}});
    }
    return xdr::encode(layout);
}

}  // namespace

NfsResult<std::vector<std::byte>> write_layout(FileState& file, Serial grant, bool writable,
                                               std::vector<Devices::Ref>& devices) {
    return (file.placement().is_mirrored() ? mirrored : striped)(file, grant, writable, devices);
}

}  // namespace sluice::pnfs::metadata
