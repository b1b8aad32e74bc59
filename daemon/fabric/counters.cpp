#include "daemon/fabric/counters.h"

#include <algorithm>

namespace sluice::daemon::fabric {

std::optional<Reading> find_reading(const Counters& counters, Event event) {
    const CounterKind& kind = *std::ranges::find(counter_kinds, event, &CounterKind::event);
    for (const char* name : {kind.mlx5_name, kind.rxe_name}) {
        if (const auto found = counters.find(name); found != counters.end()) return Reading{name, found->second};
    }
    return std::nullopt;
}

Counters rise(const Counters& before, const Counters& after) {
    Counters risen;
    for (const auto& [name, value] : after) {
        const auto earlier = before.find(name);
        if (earlier != before.end()) risen[name] = value >= earlier->second ? value - earlier->second : value;
    }
    return risen;
}

}  // namespace sluice::daemon::fabric
