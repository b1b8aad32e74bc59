#pragma once

#include <array>
#include <bit>
#include <boost/container/static_vector.hpp>
#include <boost/endian/conversion.hpp>
#include <concepts>
#include <cstring>
#include <optional>
#include <type_traits>
#include <vector>

#include "base/bytes.h"

/// XDR (RFC 4506). A structure or union lists its fields once, and that list encodes, decodes and sizes it:
///
///     static void fields(auto& io, auto& self) { io(self.offset, self.count); }
///
/// | C++                            | XDR                      |
/// | 32- and 64-bit integers, enums | int, hyper, enum         |
/// | std::array<std::byte, N>       | opaque[N]                |
/// | Bytes, std::string_view, Bulk  | opaque<>, string<>       |
/// | std::optional<T>               | T*, or a union on a bool |
/// | List<T, N>                     | T<N>                     |
/// | std::vector<T>, std::string    | T<>, string<>; these allocate, so they stay off the data path |
namespace sluice::xdr {

template <class T, std::size_t most>
using List = boost::container::static_vector<T, most>;

/// File data, which a transport may move by direct placement (RFC 8166 3.4).
struct Bulk {
    Bytes bytes;
};

inline constexpr std::size_t unit = 4;

[[nodiscard]] constexpr std::size_t padded(std::size_t size) {
    return (size + unit - 1) & ~(unit - 1);
}

template <class T>
concept Scalar = (std::integral<T> || std::is_enum_v<T>)&&(sizeof(T) == 4 || sizeof(T) == 8);

template <Scalar T>
using WordOf = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

}  // namespace sluice::xdr
