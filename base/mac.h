#pragma once

#include <array>
#include <cstddef>

#include "base/bytes.h"

namespace sluice {

void fill_random(MutableBytes bytes);

/// Keyed tags that make handles unforgeable: SipHash-2-4 with 128-bit output.
class Mac {
public:
    using Tag = std::array<std::byte, 16>;

    /// Derives a key from `secret`; different purposes give unrelated keys.
    Mac(Bytes secret, std::string_view purpose);

    [[nodiscard]] Tag sign(Bytes message) const;
    /// Compares in constant time.
    [[nodiscard]] bool verify(Bytes message, Bytes tag) const;

private:
    std::array<unsigned char, 16> key_{};
};

}  // namespace sluice
