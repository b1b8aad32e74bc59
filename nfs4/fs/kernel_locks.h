#pragma once

#include <memory>

#include "nfs4/fs/node.h"

namespace sluice::nfs4::fs {

/// The OFD locks of one description, remembered so that they can move to another. One thread at a time may call it.
class KernelLocks {
public:
    KernelLocks();
    ~KernelLocks();

    /// These return the local process's lock that is in the way, if there is one.
    Result<std::optional<Node::LockRange>> set(int fd, Node::LockRange range);
    static Result<std::optional<Node::LockRange>> test(int fd, Node::LockRange range);

    void clear(int fd);
    [[nodiscard]] bool has_write_locks() const;
    /// With no gap that a local process could use, which is possible for read locks only.
    [[nodiscard]] Result<> move(int from, int to) const;

private:
    struct Ranges;
    std::unique_ptr<Ranges> ranges_;
};

}  // namespace sluice::nfs4::fs
