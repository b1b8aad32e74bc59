#include "nfs4/fs/shared_file.h"

#include "nfs4/fs/disk_file.h"
#include "nfs4/fs/services.h"

namespace sluice::nfs4::fs {
namespace {

/// Updating the access time can wait for the journal, which a read on a reactor must not.
void spare_access_time(int fd) {
    ::fcntl(fd, F_SETFL, O_NOATIME);
}

}  // namespace

class SharedFile::HeldLease final : public Lease {
public:
    HeldLease(std::shared_ptr<SharedFile> file, std::shared_ptr<KernelLease::Holder> holder)
        : file_(std::move(file)), holder_(std::move(holder)) {}

    ~HeldLease() override {
        // A process that waits to run the file must not find it open for writing.
        file_->call_in_loans(true);
        holder_->gone = true;
        file_->tidy(Blocking::forbidden, Keep::yes);
    }

private:
    std::shared_ptr<SharedFile> file_;
    std::shared_ptr<KernelLease::Holder> holder_;
};

SharedFile::SharedFile(Inode& inode) : inode_(inode), lease_(inode.services().leases) {}

std::shared_ptr<SharedFile> SharedFile::share() {
    return {inode_.shared_from_this(), this};
}

DescriptorRef SharedFile::descriptor() {
    note_use();
    const std::lock_guard lock(state_);
    return descriptor_;
}

bool SharedFile::is_held() {
    const std::lock_guard lock(state_);
    return opens_ > 0;
}

OpenFileRef SharedFile::issue(bool writable, Use use, bool& lent) {
    note_use();
    const std::lock_guard lock(state_);
    if (!descriptor_ || (writable && !writable_)) return nullptr;
    OpenFileRef& loan = loans_[writable ? 1 : 0];
    if (use == Use::request) {
        lent_for_writing_lately_ = lent_for_writing_lately_ || writable;
        if (loan) return loan;
    }
    auto file = std::make_shared<DiskFile>(inode_.shared_from_this(), descriptor_, writable, use);
    ++users_;
    if (writable) ++writers_;
    if (use == Use::open) ++opens_;
    lent = use == Use::request;
    if (lent) loan = file;
    return file;
}

OpenFileRef SharedFile::at_hand(bool writable, Use use) {
    bool lent = false;
    OpenFileRef file = issue(writable, use, lent);
    if (lent) inode_.services().descriptors.admit(share(), Blocking::forbidden);
    return file;
}

Result<OpenFileRef> SharedFile::open(const Descriptor& file, bool writable, Use use) {
    DescriptorCache& cache = inode_.services().descriptors;
    std::unique_lock lock(transition_);
    if (!descriptor_) {
        TRY_LET(fd, reopen(file.get(), writable ? O_RDWR : O_RDONLY));
        TRY(cache.reserve_open_file());
        install(std::move(fd), file.mount(), writable);
    } else if (writable && !writable_) {
        lease_.end();
        TRY(replace(file, true));
    }
    bool lent = false;
    OpenFileRef opened = issue(writable, use, lent);
    lock.unlock();
    if (lent) cache.admit(share(), Blocking::allowed);
    return opened;
}

Result<OpenFileRef> SharedFile::adopt(UniqueFd created, std::uint64_t mount) {
    const std::lock_guard lock(transition_);
    if (descriptor_) return fail(would_block);
    TRY(inode_.services().descriptors.reserve_open_file());
    install(std::move(created), mount, true);
    bool lent = false;
    return issue(true, Use::open, lent);
}

void SharedFile::install(UniqueFd fd, std::uint64_t mount, bool writable) {
    spare_access_time(fd.get());
    const std::lock_guard lock(state_);
    descriptor_ = std::make_shared<Descriptor>(std::move(fd), Descriptor::Kind::open, mount, inode_.services().janitor);
    writable_ = writable;
}

Result<> SharedFile::replace(const Descriptor& file, bool writable) {
    TRY_LET(fd, reopen(file.get(), writable ? O_RDWR : O_RDONLY));
    spare_access_time(fd.get());
    TRY(locks_.move(descriptor_->get(), fd.get()));
    inode_.durability().before_close();
    TRY(succeeded(::dup3(fd.get(), descriptor_->get(), O_CLOEXEC)));
    descriptor_->set_mount(file.mount());
    const std::lock_guard lock(state_);
    writable_ = writable;
    return {};
}

void SharedFile::release(bool writable, Use use) {
    {
        const std::lock_guard lock(state_);
        --users_;
        if (writable) --writers_;
        if (use == Use::open) --opens_;
    }
    if (use == Use::open && (writable || inode_.unlinked)) call_in_loans(inode_.unlinked);

    std::unique_lock lock(state_);
    const bool was_last = users_ == 0 || (writable && writers_ == 0) || (use == Use::open && opens_ == 0);
    lock.unlock();
    if (was_last) tidy(Blocking::forbidden, Keep::yes);
}

void SharedFile::call_in_loans(bool reader_too) {
    std::array<OpenFileRef, 2> returned;
    const std::lock_guard lock(state_);
    if (reader_too) returned[0] = std::move(loans_[0]);
    returned[1] = std::move(loans_[1]);
}

void SharedFile::age() {
    std::unique_lock lock(state_);
    const bool still_wanted = std::exchange(lent_for_writing_lately_, false);
    lock.unlock();
    if (!still_wanted) call_in_loans(false);
}

void SharedFile::close_idle(Blocking blocking) {
    // Keeps the loans' own tidying from putting the file back into the cache.
    ++closers_;
    call_in_loans(true);
    --closers_;
    tidy(blocking, Keep::no);
}

void SharedFile::tidy(Blocking blocking, Keep keep) {
    std::unique_lock lock(transition_, std::defer_lock);
    if (blocking == Blocking::allowed) {
        lock.lock();
    } else if (inode_.file_system().is_local()) {
        (void)lock.try_lock();
    }
    if (!lock || !settle(blocking, keep)) {
        std::atomic<bool>& posted = tidy_posted_[keep == Keep::yes ? 1 : 0];
        if (posted.exchange(true)) return;
        return inode_.services().janitor.post([self = share(), keep, &posted] {
            posted = false;
            self->tidy(Blocking::allowed, keep);
        });
    }
    const bool stays_open = descriptor_ != nullptr;
    lock.unlock();
    if (stays_open && keep == Keep::yes && closers_ == 0) inode_.services().descriptors.admit(share(), blocking);
}

bool SharedFile::settle(Blocking blocking, Keep keep) {
    if (!descriptor_) return true;
    const bool leased = lease_.is_wanted();
    if (!is_held()) locks_.clear(descriptor_->get());

    std::unique_lock lock(state_);
    const bool closes = users_ == 0 && !leased && (keep == Keep::no || writable_ || inode_.unlinked);
    const bool narrows = writable_ && writers_ == 0 && !leased && !locks_.has_write_locks();
    if ((closes || narrows) && blocking == Blocking::forbidden) return false;
    if (closes || narrows) writable_ = false;
    DescriptorRef closing = closes ? std::move(descriptor_) : nullptr;
    lock.unlock();

    if (closes) {
        close(std::move(closing));
        return true;
    }
    if (!leased) lease_.end();
    if (narrows && !replace(*descriptor_, false)) {
        lock.lock();
        writable_ = true;
    }
    return true;
}

void SharedFile::close(DescriptorRef descriptor) {
    inode_.durability().before_close();
    locks_.clear(descriptor->get());
    if (descriptor.use_count() == 1) {
        lease_.abandon();
    } else {
        lease_.end();
    }
    Descriptor::drop(std::move(descriptor), Blocking::allowed);
    inode_.services().descriptors.release_open_file();
}

Result<std::optional<Node::LockRange>> SharedFile::set_lock(Node::LockRange range) {
    std::unique_lock lock(transition_);
    if (!descriptor_) return std::nullopt;
    const auto obstacle = locks_.set(descriptor_->get(), range);
    lock.unlock();
    // That may have been the last write lock.
    tidy(Blocking::forbidden, Keep::yes);
    return obstacle;
}

std::unique_ptr<Lease> SharedFile::lease(bool exclusive, std::function<void()> on_break) {
    if (!exclusive) call_in_loans(false);
    const auto holder = std::make_shared<KernelLease::Holder>(std::move(on_break));
    const std::lock_guard lock(transition_);
    settle(Blocking::allowed, Keep::yes);
    if (!lease_.join(descriptor_->get(), exclusive, holder, share())) return nullptr;
    return std::make_unique<HeldLease>(share(), holder);
}

void SharedFile::mute_lease(bool muted) {
    const std::lock_guard lock(transition_);
    if (muted) {
        lease_.mute();
    } else {
        lease_.unmute();
    }
}

void SharedFile::on_local_access(bool certain) {
    const std::lock_guard lock(transition_);
    lease_.on_local_access(certain);
}

}  // namespace sluice::nfs4::fs
