#pragma once

#include <cstddef>

namespace sluice {

/// Carries on after short transfers. `call` gets the count so far, and answers like a system call. An error after some
/// progress is left for next time.
template <class Call>
long transfer(std::size_t size, Call call) {
    std::size_t done = 0;
    while (done < size) {
        const long count = call(done);
        if (count < 0 && done == 0) return count;
        if (count <= 0) break;
        done += count;
    }
    return static_cast<long>(done);
}

}  // namespace sluice
