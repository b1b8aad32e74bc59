#include "pnfs/control/capability.h"

#include "transport/xdr/decoder.h"
#include "transport/xdr/encoder.h"

namespace sluice::pnfs {

std::uint64_t Stripes::run(std::uint64_t offset, std::uint64_t count) const {
    if (width == 1) return has(offset) ? count : 0;
    std::uint64_t length = 0;
    while (length < count && has(offset + length)) length += rest_of_unit(offset + length);
    return std::min(length, count);
}

std::vector<std::byte> Capability::sign(const Mac& key) const {
    return xdr::encode(*this, key.sign(xdr::encode(*this)));
}

std::optional<Capability> Capability::verify(Bytes handle, const Mac& key) {
    if (handle.size() < sizeof(Mac::Tag)) return std::nullopt;
    const Bytes body = handle.first(handle.size() - sizeof(Mac::Tag));
    if (!key.verify(body, handle.last(sizeof(Mac::Tag)))) return std::nullopt;
    return xdr::decode<Capability>(body);
}

}  // namespace sluice::pnfs
