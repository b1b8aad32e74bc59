#pragma once

#include <optional>
#include <vector>

#include "base/mac.h"
#include "pnfs/control/identifiers.h"

namespace sluice::pnfs {

/// The parts of a file that belong on one store. Offsets are the same in the file and in the object.
struct Stripes {
    static constexpr std::uint32_t max_width = 64;

    std::uint32_t unit_bytes = mebibyte;
    std::uint32_t width = 1;
    /// Bit n stands for units n, n + width, n + 2 * width...
    std::uint64_t positions = 1;

    [[nodiscard]] std::uint64_t rest_of_unit(std::uint64_t offset) const { return unit_bytes - offset % unit_bytes; }
    [[nodiscard]] bool has_position(std::uint32_t position) const { return (positions >> position & 1U) != 0; }
    [[nodiscard]] bool has(std::uint64_t offset) const { return has_position(offset / unit_bytes % width); }
    /// How many of `count` bytes follow `offset` before one that belongs elsewhere.
    [[nodiscard]] std::uint64_t run(std::uint64_t offset, std::uint64_t count) const;

    static void fields(auto& io, auto& self) {
        io(self.unit_bytes, self.width, self.positions);
        io.require(self.unit_bytes > 0 && self.width > 0 && self.width <= max_width);
    }
};

/// What a data server must know to serve one layout. It holds until the metadata server fences the object.
struct Terms {
    /// The object has been this long on the disk, so if it is missing or shorter, data has been lost.
    std::optional<std::uint64_t> min_length;
    /// The file has at least this size.
    std::uint64_t size = 0;
    /// No other store can make the file grow, so it ends at `size` or with the object, whichever is later.
    bool size_is_final = false;
    Stripes stripes;

    static void fields(auto& io, auto& self) { io(self.min_length, self.size, self.size_is_final, self.stripes); }
};

/// The file handle in a layout. Data servers check its signature, and ask the metadata server whether the layout is
/// still good before they serve it.
struct Capability {
    /// Spares one store the question for a few seconds, so that a small file costs no call between servers.
    struct Ticket {
        StoreId store{};
        Terms terms;
        static void fields(auto& io, auto& self) { io(self.store, self.terms); }
    };

    /// The first byte tells it from the handles of exports, and the last is its version.
    static constexpr std::uint32_t current_format = 0x02000001;

    std::uint32_t format = current_format;
    Incarnation incarnation{};
    Serial grant{};
    ObjectId object{};
    bool writable = false;
    std::optional<Ticket> ticket;

    [[nodiscard]] std::vector<std::byte> sign(const Mac& key) const;
    [[nodiscard]] static std::optional<Capability> verify(Bytes handle, const Mac& key);

    static void fields(auto& io, auto& self) {
        io(self.format, self.incarnation, self.grant, self.object, self.writable, self.ticket);
        io.require(self.format == current_format);
    }
};

}  // namespace sluice::pnfs
