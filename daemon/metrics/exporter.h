#pragma once

#include <memory>

#include "daemon/instance.h"

namespace prometheus {
class Collectable;
class Exposer;
}  // namespace prometheus

namespace sluice::daemon::metrics {

/// Serves /metrics over HTTP on a thread of its own. Counters are read when scraped, so serving NFS pays nothing for
/// it, and no label holds anything that a client chose.
class Exporter {
public:
    /// Throws with the cause.
    Exporter(const Address& address, const Instance& instance);
    ~Exporter();

    [[nodiscard]] const Address& address() const { return address_; }

private:
    std::shared_ptr<prometheus::Collectable> collector_;
    std::unique_ptr<prometheus::Exposer> exposer_;
    Address address_;
};

}  // namespace sluice::daemon::metrics
