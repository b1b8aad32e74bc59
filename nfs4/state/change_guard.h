#pragma once

#include "nfs4/state/file.h"

namespace sluice::nfs4::state {

/// Proof that no other client holds a delegation that a change would betray; none is granted while it lives.
class ChangeGuard {
public:
    /// A change of size, or of who may do what, also needs other clients' layouts back.
    enum class Change { metadata, size_or_rights };

    ChangeGuard() = default;
    ChangeGuard(ChangeGuard&&) noexcept = default;
    ChangeGuard& operator=(ChangeGuard&& other) noexcept;
    ~ChangeGuard();

    /// Recalls what is in the way, and fails with must_wait until it is back.
    static NfsResult<ChangeGuard> take(FileTable& files, const fs::Node& node, Change change, Origin& origin);

    /// Asks for what the changing client itself holds, without waiting for it.
    void recall_own() const;

private:
    FileRef file_;
    Change change_ = Change::metadata;
};

}  // namespace sluice::nfs4::state
