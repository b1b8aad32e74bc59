#pragma once

#include "nfs4/ops/pnfs_hooks.h"
#include "pnfs/store/object.h"

namespace sluice::pnfs::store {

/// An object as one layout may use it. Any thread may call it.
///
/// Nothing about layouts is stored on a data server. It serves one only while it holds the metadata server's
/// admission, which ends with a fence, with a lease period, and with either server's restart.
class Access final : public nfs4::ops::FileData {
public:
    struct Surroundings {
        StoreId store;
        const WriteVerifier& verifier;
        const Clock& clock;
    };

    Access(Bytes handle, const Capability& capability, AuthorityRef authority, std::shared_ptr<Object> object,
           const Surroundings& surroundings);

    [[nodiscard]] Bytes handle() const { return handle_; }

    nfs4::NfsResult<nfs4::fs::OpenFile::Read> read(std::uint64_t offset, MutableBytes target,
                                                   Blocking blocking) override;
    nfs4::NfsResult<nfs4::WriteResult> write(const nfs4::fs::Caller& caller, std::uint64_t offset, Bytes data,
                                             nfs4::Stability stability) override;
    nfs4::NfsResult<nfs4::Verifier> commit() override;

private:
    using Need = control::Admit::Need;

    struct Admission {
        Terms terms;
        std::uint64_t generation = 0;
        Instant expires{};
        bool may_write = false;
    };

    /// A Use, and the terms that hold during it.
    struct Admitted {
        Object::Use use;
        Terms terms;
    };

    nfs4::NfsResult<Admitted> enter(Need need, Blocking blocking);
    [[nodiscard]] std::optional<Terms> current_terms(Need need);
    nfs4::NfsResult<> ask(Need need);
    void accept_ticket();
    nfs4::NfsResult<nfs4::fs::OpenFile::Read> read_on(const Terms& terms, std::uint64_t offset, MutableBytes target,
                                                      Blocking blocking);

    const std::vector<std::byte> handle_;
    const Capability capability_;
    const AuthorityRef authority_;
    const std::shared_ptr<Object> object_;
    const Surroundings surroundings_;

    /// Lets one thread ask while the others wait for its answer.
    std::mutex asking_;
    std::mutex mutex_;
    Admission admission_;
};

}  // namespace sluice::pnfs::store
