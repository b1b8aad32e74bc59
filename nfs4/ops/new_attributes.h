#pragma once

#include "nfs4/ops/compound.h"

namespace sluice::nfs4::ops {

/// The attributes that SETATTR, CREATE or OPEN asks to set, checked.
struct NewAttributes {
    fs::Changes changes;
    std::optional<std::uint64_t> size;

    /// Blocks, to look up names.
    static NfsResult<NewAttributes> decode(const Compound& compound, const Attributes& attributes,
                                           const fs::Export& exported, bool for_directory);
};

}  // namespace sluice::nfs4::ops
