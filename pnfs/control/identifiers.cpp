#include "pnfs/control/identifiers.h"

#include <fmt/format.h>

#include <chrono>

#include "base/mac.h"

namespace sluice::pnfs {

std::uint64_t random_number() {
    std::uint64_t number = 0;
    while (number == 0) fill_random(std::as_writable_bytes(std::span(&number, 1)));
    return number;
}

std::string to_hex(StoreId store) {
    return fmt::format("{:016x}", static_cast<std::uint64_t>(store));
}

std::string object_path(const ObjectId& object) {
    return fmt::format("objects/{:02x}/{:02x}", object.front(), fmt::join(object, ""));
}

std::int64_t wall_clock_nanoseconds() {
    return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace sluice::pnfs
