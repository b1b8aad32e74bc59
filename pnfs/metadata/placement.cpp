#include "pnfs/metadata/placement.h"

#include "transport/xdr/decoder.h"
#include "transport/xdr/encoder.h"

namespace sluice::pnfs::metadata {
namespace {

constexpr std::uint32_t record_format = 1;
constexpr std::size_t tag_bytes = sizeof(Mac::Tag);

}  // namespace

Placement::Owner Placement::Owner::of(const nfs4::fs::Stat& stat) {
    return {stat.inode, stat.born.tv_sec * std::nano::den + stat.born.tv_nsec};
}

Share* Placement::find(StoreId store) {
    const auto found = std::ranges::find(shares, store, &Share::store);
    return found == shares.end() ? nullptr : &*found;
}

std::size_t Placement::current_count() const {
    return std::ranges::count_if(shares, &Share::is_current);
}

std::uint64_t Placement::used_bytes() const {
    std::uint64_t used = 0;
    for (const Share& share : shares) {
        if (share.is_current()) used = is_mirrored() ? std::max(used, share.used_bytes) : used + share.used_bytes;
    }
    return used;
}

std::vector<std::byte> PlacementCodec::encode(const Placement& placement) const {
    const auto body = xdr::encode(record_format, placement);
    return xdr::encode(record_format, placement, cluster_.sign(body), own_.sign(body));
}

Result<Placement, std::string_view> PlacementCodec::decode(Bytes record) const {
    using namespace std::string_view_literals;
    if (xdr::Decoder(record).read<std::uint32_t>() > record_format) return fail("is from a later release"sv);
    if (record.size() < xdr::unit + 2 * tag_bytes) return fail("is damaged"sv);
    const Bytes body = record.first(record.size() - 2 * tag_bytes);
    if (!cluster_.verify(body, record.subspan(body.size(), tag_bytes)) && !own_.verify(body, record.last(tag_bytes))) {
        return fail("is damaged, forged or from another cluster"sv);
    }
    auto placement = xdr::decode<Placement>(body.subspan(xdr::unit));
    if (!placement) return fail("is damaged"sv);
    return std::move(*placement);
}

}  // namespace sluice::pnfs::metadata
