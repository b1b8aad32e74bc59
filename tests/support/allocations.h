#pragma once

#include <cstddef>

namespace sluice::test {

/// How often this thread has called operator new.
[[nodiscard]] std::size_t allocations();

}  // namespace sluice::test
