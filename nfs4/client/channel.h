#pragma once

#include <memory>

#include "nfs4/client/compound.h"

namespace sluice::nfs4::client {

/// COMPOUNDs over one connection, with no session around them. One thread at a time uses it.
///
/// A call that the RPC layer could not make, or that went unanswered, fails with NFS4ERR_IO. The channel is then
/// broken for good, and fault() says why.
class Channel {
public:
    struct Reply {
        rpc::Xid xid{};
        Results results;
    };

    static constexpr std::chrono::seconds default_timeout{30};

    explicit Channel(std::unique_ptr<rpc::Requester> requester, std::uint32_t minor_version = 1,
                     std::chrono::milliseconds timeout = default_timeout);

    /// Later calls carry this identity. It starts as root.
    void act_as(std::uint32_t uid, std::uint32_t gid, std::span<const std::uint32_t> groups = {});
    [[nodiscard]] rpc::Credential& credential() { return header_.credential; }

    /// Sends the operations and waits. Nothing else may be outstanding.
    template <class... Operation>
    Results run(const Operation&... operations) {
        return run_built(begin().add(operations...));
    }

    /// The same, for the last operation's result alone.
    template <class... Operation>
    NfsResult<LastResponse<Operation...>> call(const Operation&... operations) {
        return run(operations...).template read<Operation...>();
    }

    [[nodiscard]] Compound begin() { return {requester_->begin(header_), minor_version_}; }
    Results run_built(const Compound& compound);
    NfsResult<rpc::Xid> submit(const Compound& compound);
    /// Waits for the next reply; silence for the whole time-out is a fault.
    NfsResult<Reply> receive();
    /// Sends what is queued and answers callbacks; gives nothing if no reply came within `patience`.
    std::optional<Reply> poll(std::chrono::milliseconds patience);

    [[nodiscard]] std::optional<std::errc> fault() const { return fault_; }
    [[nodiscard]] rpc::Requester& requester() { return *requester_; }

private:
    std::unique_ptr<rpc::Requester> requester_;
    rpc::CallHeader header_;
    std::uint32_t minor_version_;
    std::chrono::milliseconds timeout_;
    std::optional<std::errc> fault_;
};

}  // namespace sluice::nfs4::client
