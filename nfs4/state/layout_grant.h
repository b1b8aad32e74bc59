#pragma once

namespace sluice::nfs4::state {

/// pNFS's record of one layout, which the client's state holds until the layout ends. Neither call blocks, and no lock
/// of the state is held during them.
class LayoutGrant {
public:
    virtual ~LayoutGrant() = default;
    /// The layout is ending without the client's word, so the client must be fenced from the data servers.
    virtual void revoke() = 0;
};

}  // namespace sluice::nfs4::state
