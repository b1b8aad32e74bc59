#include "transport/xdr/encoder.h"

namespace sluice::xdr {

bool Encoder::grow(std::size_t extra) {
    const MutableBytes larger = storage_ != nullptr ? storage_->grow(written(), size_ + extra) : MutableBytes{};
    ok_ = larger.size() >= size_ + extra;
    if (ok_) buffer_ = larger;
    return ok_;
}

MutableBytes HeapStorage::grow(Bytes written, std::size_t needed) {
    std::vector<std::byte> larger(std::max(needed, 2 * written.size() + 64));
    std::copy(written.begin(), written.end(), larger.begin());
    bytes_ = std::move(larger);
    return bytes_;
}

}  // namespace sluice::xdr
