#pragma once

#include <optional>

#include "base/mac.h"
#include "transport/xdr/decoder.h"
#include "transport/xdr/encoder.h"

namespace sluice::pnfs::control {

/// Writes a tag, and then what `body` writes, which the tag signs.
void seal(xdr::Encoder& encoder, const Mac& key, auto&& body) {
    const std::size_t tag_at = encoder.position();
    encoder(Mac::Tag{});
    body();
    if (encoder.ok()) encoder.patch(tag_at, key.sign(encoder.written().subspan(tag_at + sizeof(Mac::Tag))));
}

/// The body of a sealed message, unless another key signed it.
[[nodiscard]] inline std::optional<xdr::Decoder> unseal(Bytes message, const Mac& key) {
    if (message.size() < sizeof(Mac::Tag)) return std::nullopt;
    const Bytes body = message.subspan(sizeof(Mac::Tag));
    if (!key.verify(body, message.first(sizeof(Mac::Tag)))) return std::nullopt;
    return xdr::Decoder(body);
}

}  // namespace sluice::pnfs::control
