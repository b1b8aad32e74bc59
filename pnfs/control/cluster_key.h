#pragma once

#include <string>

#include "base/mac.h"

namespace sluice::pnfs {

/// The keys that every server of a cluster derives from its key file.
struct ClusterKey {
    /// Throws with the cause if the file is missing, short or open to other users.
    [[nodiscard]] static ClusterKey load(const std::string& path);

    Mac calls;
    Mac replies;
    Mac capabilities;
    Mac placements;
    Mac digests;
};

}  // namespace sluice::pnfs
