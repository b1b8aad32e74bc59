#pragma once

#include "nfs4/fs/descriptor.h"
#include "nfs4/fs/descriptor_cache.h"
#include "nfs4/fs/kernel_lease.h"
#include "nfs4/fs/kernel_locks.h"

namespace sluice::nfs4::fs {

class Inode;

/// The one description that all opens of a regular file share, with its locks and its lease. Any thread may call it.
///
/// It must be the only one, or the server's own opens would break its lease and its locks would conflict with each
/// other. It is writable only while something needs that, since a writer rules out a shared lease and local execution.
/// Changing between the two puts a new description behind the same descriptor number.
class SharedFile final : public DescriptorCache::Keeper, public LeaseMonitor::Listener {
public:
    enum class Use { open, request };

    explicit SharedFile(Inode& inode);

    // These never block.
    /// Null while it is closed.
    [[nodiscard]] DescriptorRef descriptor();
    [[nodiscard]] bool is_held();
    /// Null unless the description will do as it is.
    [[nodiscard]] OpenFileRef at_hand(bool writable, Use use);
    /// Called by each OpenFile's destructor.
    void release(bool writable, Use use);

    /// `file` is any descriptor of the file.
    Result<OpenFileRef> open(const Descriptor& file, bool writable, Use use);
    /// Takes the descriptor that created the file.
    Result<OpenFileRef> adopt(UniqueFd created, std::uint64_t mount);
    /// Closes the description unless an open or a lease needs it.
    void close_idle(Blocking blocking) override;

    // Taking a lock or a lease needs an OpenFile, and a write lock a writable one.
    Result<std::optional<Node::LockRange>> set_lock(Node::LockRange range);
    std::unique_ptr<Lease> lease(bool exclusive, std::function<void()> on_break);

    void mute_lease(bool muted);

private:
    class HeldLease;
    enum class Keep : bool { no, yes };

    void age() override;
    void on_local_access(bool certain) override;

    [[nodiscard]] std::shared_ptr<SharedFile> share();
    /// Drops the OpenFiles that are kept for requests: the writable one, or both.
    void call_in_loans(bool reader_too);
    /// Gives up what is no longer needed, here or on the janitor's thread. `keep` spares an unused read-only
    /// descriptor.
    void tidy(Blocking blocking, Keep keep);

    /// Null unless the description will do as it is. Sets `lent` if it made a new loan.
    OpenFileRef issue(bool writable, Use use, bool& lent);

    // These need `transition_`.
    void install(UniqueFd fd, std::uint64_t mount, bool writable);
    Result<> replace(const Descriptor& file, bool writable);
    /// Returns false if the rest of the work would block.
    bool settle(Blocking blocking, Keep keep);
    void close(DescriptorRef descriptor);

    Inode& inode_;

    /// Held while the description, its locks or its lease change. No OpenFile may be dropped under it.
    std::mutex transition_;
    KernelLocks locks_;
    KernelLease lease_;

    /// Held briefly. `descriptor_` and `writable_` change only under both.
    std::mutex state_;
    DescriptorRef descriptor_;
    bool writable_ = false;
    unsigned users_ = 0;
    unsigned writers_ = 0;
    unsigned opens_ = 0;
    /// For reading and for writing.
    std::array<OpenFileRef, 2> loans_;
    bool lent_for_writing_lately_ = false;
    std::atomic<unsigned> closers_{0};
    /// One for each Keep, which bounds the janitor's queue.
    std::array<std::atomic<bool>, 2> tidy_posted_{};
};

}  // namespace sluice::nfs4::fs
