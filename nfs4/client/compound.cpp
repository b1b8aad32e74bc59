#include "nfs4/client/compound.h"

namespace sluice::nfs4::client {

Results::Results(xdr::Decoder results, std::optional<Bytes> placed)
    : decoder_(results), placed_(placed), status_(decoder_.read<Status>()) {
    std::string_view tag;
    decoder_(tag, unread_);
    if (!decoder_.ok()) status_ = Status::badxdr;
}

Status Results::read_status(Op expected) {
    if (unread_ == 0) return status_ == Status::ok ? Status::badxdr : status_;
    --unread_;
    const auto op = decoder_.read<Op>();
    const auto status = decoder_.read<Status>();
    decoder_.require(op == expected || status != Status::ok);
    return decoder_.ok() ? status : Status::badxdr;
}

void Results::read_response(xdr::Bulk& data) {
    if (!placed_ || unread_ > 0) return decoder_(data);
    // Some servers count the padding as placed.
    const auto size = decoder_.read<std::uint32_t>();
    decoder_.require(size <= placed_->size());
    if (decoder_.ok()) data.bytes = placed_->first(size);
}

void Results::read_response(ReadResult& result) {
    decoder_(result.eof);
    read_response(result.data);
}

}  // namespace sluice::nfs4::client
