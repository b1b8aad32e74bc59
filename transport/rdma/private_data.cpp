#include "transport/rdma/private_data.h"

namespace sluice::rdma {
namespace {

constexpr std::string_view magic_and_version = "\xf6\xab\x0e\x18\x01";
constexpr std::size_t flags_at = 5;
constexpr std::size_t send_size_at = 6;
constexpr std::size_t receive_size_at = 7;
constexpr std::byte invalidation_flag{1};

std::uint32_t size_from(std::byte code) {
    return (std::to_integer<std::uint32_t>(code) + 1) * kibibyte;
}

std::byte code_for(std::uint32_t size) {
    return static_cast<std::byte>(size / kibibyte - 1);
}

}  // namespace

PrivateData PrivateData::decode(Bytes bytes) {
    // Other layers may put their own data first, and the connection manager pads the end (RFC 8797 5.2).
    const std::size_t start = text_of(bytes).find(magic_and_version);
    if (start == std::string_view::npos || bytes.size() - start <= receive_size_at) return {};
    const Bytes block = bytes.subspan(start);
    return {size_from(block[send_size_at]), size_from(block[receive_size_at]),
            (block[flags_at] & invalidation_flag) == invalidation_flag};
}

std::array<std::byte, 8> PrivateData::encode() const {
    std::array<std::byte, 8> block{};
    std::ranges::copy(bytes_of(magic_and_version), block.begin());
    if (remote_invalidation) block[flags_at] = invalidation_flag;
    block[send_size_at] = code_for(send_bytes);
    block[receive_size_at] = code_for(receive_bytes);
    return block;
}

PrivateData PrivateData::agreed_with(const PrivateData& peer) const {
    return {std::min(send_bytes, peer.receive_bytes), std::min(receive_bytes, peer.send_bytes),
            remote_invalidation && peer.remote_invalidation};
}

}  // namespace sluice::rdma
