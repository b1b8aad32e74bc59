#pragma once

#include "nfs4/ops/compound.h"
#include "nfs4/proto/open.h"

namespace sluice::nfs4::ops {

/// The file that an OPEN is about.
struct OpenSubject {
    fs::NodeRef node;
    fs::Change directory;
    /// This OPEN made the file, or an earlier try of it did. Its mode then does not matter.
    bool created = false;
    fs::OpenFileRef descriptor;
    /// Keeps others from getting a delegation before the open is listed.
    state::ChangeGuard guard;
    Bitmap attributes_set;
    /// The size still to be set.
    std::optional<std::uint64_t> size;
};

/// Finds or creates the named file in the current directory (RFC 8881 18.16.3). Blocks.
NfsResult<OpenSubject> open_by_name(Compound& compound, const Open& request);

}  // namespace sluice::nfs4::ops
