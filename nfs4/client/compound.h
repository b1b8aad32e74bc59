#pragma once

#include <tuple>

#include "nfs4/proto/io.h"
#include "nfs4/proto/layout.h"
#include "nfs4/proto/names.h"
#include "nfs4/proto/open.h"
#include "nfs4/proto/session.h"
#include "transport/rpc/requester.h"

namespace sluice::nfs4::client {

/// Writes the arguments of one COMPOUND, and works out how large its reply can be.
class Compound {
public:
    Compound(xdr::Encoder& arguments, std::uint32_t minor_version) : arguments_(&arguments) {
        arguments(std::string_view{}, minor_version);
        count_position_ = arguments.position();
        arguments(count_);
    }

    template <class... Operation>
    Compound& add(const Operation&... operations) {
        (((*arguments_)(Operation::op, operations), account_for(operations)), ...);
        arguments_->patch(count_position_, count_ += sizeof...(operations));
        return *this;
    }

    [[nodiscard]] rpc::Requester::ReplyBound reply_bound() const { return bound_; }

private:
    static constexpr std::uint32_t header_bytes = 64;
    static constexpr std::uint32_t small_result_bytes = 64;
    static constexpr std::uint32_t large_value_bytes = 64 * kibibyte;
    static constexpr std::uint32_t link_target_bytes = 4 * kibibyte;

    // What a result can take beyond small_result_bytes.
    static std::uint32_t extra_bytes(const auto& operation) {
        if constexpr (requires { operation.max_bytes; }) return operation.max_bytes;
        return 0;
    }
    static std::uint32_t extra_bytes(const GetAttr& get) {
        return get.wanted.has(Attribute::acl) ? large_value_bytes : 512;
    }
    static std::uint32_t extra_bytes(const GetFh& /*get*/) { return max_handle_bytes; }
    static std::uint32_t extra_bytes(const GetXattr& /*get*/) { return large_value_bytes; }
    static std::uint32_t extra_bytes(const Open& /*open*/) { return 192; }
    static std::uint32_t extra_bytes(const Lock& /*lock*/) { return max_owner_bytes; }
    static std::uint32_t extra_bytes(const LockTest& /*test*/) { return max_owner_bytes; }
    static std::uint32_t extra_bytes(const TestStateid& test) { return test.stateids.size() * xdr::unit; }
    static std::uint32_t extra_bytes(const ExchangeId& /*exchange*/) { return 3 * max_owner_bytes; }
    static std::uint32_t extra_bytes(const CreateSession& /*create*/) { return small_result_bytes; }
    static std::uint32_t extra_bytes(const ReadPlus& read) { return std::min(read.count, max_io_bytes) + kibibyte; }

    static std::uint32_t bulk_bytes(const auto& /*operation*/) { return 0; }
    static std::uint32_t bulk_bytes(const Read& read) { return std::min(read.count, max_io_bytes); }
    static std::uint32_t bulk_bytes(const ReadLink& /*read*/) { return link_target_bytes; }

    // Only data that ends the reply is placed directly.
    void account_for(const auto& operation) {
        bound_.message_bytes += xdr::padded(bound_.bulk_bytes) + small_result_bytes + extra_bytes(operation);
        bound_.bulk_bytes = bulk_bytes(operation);
    }

    xdr::Encoder* arguments_;
    std::size_t count_position_ = 0;
    std::uint32_t count_ = 0;
    rpc::Requester::ReplyBound bound_{.message_bytes = header_bytes};
};

template <class... Operation>
using LastResponse = typename std::tuple_element_t<sizeof...(Operation) - 1, std::tuple<Operation...>>::Response;

/// Reads the results of one COMPOUND in order. Its views last until the connection is next used.
class Results {
public:
    /// For a call that got no results.
    explicit Results(Status failure) : status_(failure) {}
    Results(xdr::Decoder results, std::optional<Bytes> placed);

    /// That of the last operation that ran.
    [[nodiscard]] Status status() const { return status_; }

    /// Reads the results of these operations and gives the last one's, or the first failure. A result that cannot be
    /// decoded fails with BADXDR.
    template <class Operation, class... Later>
    [[nodiscard]] NfsResult<LastResponse<Operation, Later...>> read() {
        if (const Status status = read_status(Operation::op); status != Status::ok) return fail(status);
        typename Operation::Response response{};
        read_response(response);
        if (!decoder_.ok()) return fail(Status::badxdr);
        if constexpr (sizeof...(Later) == 0) {
            return response;
        } else {
            return read<Later...>();
        }
    }

    /// For what follows a failure's status, such as LockDenied.
    [[nodiscard]] xdr::Decoder& decoder() { return decoder_; }

    /// After READDIR's result: visits each DirectoryEntry, and returns whether the directory ends there.
    NfsResult<bool> read_entries(auto&& visit) {
        while (decoder_.read<bool>()) {
            const auto entry = decoder_.read<DirectoryEntry>();
            if (decoder_.ok()) visit(entry);
        }
        const bool ended = decoder_.read<bool>();
        if (!decoder_.ok()) return fail(Status::badxdr);
        return ended;
    }

private:
    Status read_status(Op expected);
    void read_response(auto& response) { decoder_(response); }
    void read_response(xdr::Bulk& data);
    void read_response(ReadResult& result);

    xdr::Decoder decoder_;
    std::optional<Bytes> placed_;
    Status status_;
    std::uint32_t unread_ = 0;
};

}  // namespace sluice::nfs4::client
