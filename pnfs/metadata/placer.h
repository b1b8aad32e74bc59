#pragma once

#include "nfs4/fs/types.h"
#include "pnfs/metadata/fleet.h"
#include "pnfs/metadata/placement.h"

namespace sluice::pnfs::metadata {

/// Chooses stores. Each gets a share of new files in proportion to its free space. Any thread may call it.
class Placer {
public:
    explicit Placer(Fleet& fleet) : fleet_(fleet) {}

    /// The kind, geometry and shares of a new file. Fails with operation_would_block while no data server is up.
    Result<Placement> place(const config::Export& rules);
    /// A store of the export that is up and that `acceptable` takes.
    std::optional<StoreId> choose(const config::Export& rules, const std::function<bool(StoreId)>& acceptable);
    /// What files can still take, by fresh figures. Blocks.
    nfs4::fs::Space space(const config::Export& rules);

private:
    struct Candidate {
        StoreId store;
        std::int64_t weight;
    };

    /// In the order of their identities. Nearly full stores are left out if `wanted` others remain.
    [[nodiscard]] std::vector<Candidate> candidates(const config::Export& rules, std::size_t wanted,
                                                    const std::function<bool(StoreId)>& acceptable) const;
    std::size_t draw(const std::vector<Candidate>& candidates);
    void stripe(Placement& placement, const std::vector<Candidate>& candidates);
    void mirror(Placement& placement, std::vector<Candidate> candidates, const config::Export& rules);

    Fleet& fleet_;
    std::mutex mutex_;
    std::map<StoreId, std::int64_t> credit_;
};

}  // namespace sluice::pnfs::metadata
