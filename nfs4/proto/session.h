#pragma once

#include "nfs4/proto/attributes.h"
#include "transport/rpc/message.h"

/// Client IDs and sessions (RFC 8881 18.33 to 18.37, 18.46, 18.50, 18.51).
namespace sluice::nfs4 {

namespace exchange_flag {
inline constexpr std::uint32_t moved_refer = 0x1;
inline constexpr std::uint32_t moved_migrate = 0x2;
inline constexpr std::uint32_t bind_principal = 0x100;
inline constexpr std::uint32_t non_pnfs = 0x10000;
inline constexpr std::uint32_t metadata_server = 0x20000;
inline constexpr std::uint32_t data_server = 0x40000;
inline constexpr std::uint32_t update = 0x40000000;
inline constexpr std::uint32_t confirmed = 0x80000000;
}  // namespace exchange_flag

namespace session_flag {
inline constexpr std::uint32_t persist = 0x1;
inline constexpr std::uint32_t back_channel = 0x2;
inline constexpr std::uint32_t rdma = 0x4;
}  // namespace session_flag

namespace sequence_flag {
inline constexpr std::uint32_t callback_path_down = 0x1;
inline constexpr std::uint32_t recallable_state_revoked = 0x40;
inline constexpr std::uint32_t callback_path_down_session = 0x200;
inline constexpr std::uint32_t backchannel_fault = 0x400;
}  // namespace sequence_flag

enum class Protection : std::uint32_t { none, machine_credential, ssv };

struct Implementation {
    std::string_view domain;
    std::string_view name;
    Time date;
    static void fields(auto& io, auto& self) { io(self.domain, self.name, self.date); }
};

struct ExchangeIdResult {
    ClientId client{};
    std::uint32_t sequence = 0;
    std::uint32_t flags = 0;
    Protection protection{};
    std::uint64_t minor_id = 0;
    Bytes major_id;
    Bytes scope;
    xdr::List<Implementation, 1> implementation;

    static void fields(auto& io, auto& self) {
        io(self.client, self.sequence, self.flags, self.protection);
        io.require(self.protection == Protection::none);
        io(self.minor_id, self.major_id, self.scope, self.implementation);
    }
};

struct ExchangeId {
    static constexpr auto op = Op::exchange_id;
    using Response = ExchangeIdResult;
    Verifier verifier{};
    std::string_view owner;
    std::uint32_t flags = 0;
    Protection protection{};
    xdr::List<Implementation, 1> implementation;

    static void fields(auto& io, auto& self) {
        io(self.verifier, self.owner, self.flags, self.protection);
        io.require(self.owner.size() <= max_owner_bytes && self.protection <= Protection::ssv);
        // The other kinds need RPCSEC_GSS and are refused, so their parameters are left unread.
        if (self.protection == Protection::none) io(self.implementation);
    }
};

struct ChannelAttributes {
    std::uint32_t header_pad_bytes = 0;
    std::uint32_t max_request_bytes = 0;
    std::uint32_t max_response_bytes = 0;
    std::uint32_t max_cached_response_bytes = 0;
    std::uint32_t max_operations = 0;
    std::uint32_t slots = 0;
    xdr::List<std::uint32_t, 1> rdma_read_depth;
    static void fields(auto& io, auto& self) {
        io(self.header_pad_bytes, self.max_request_bytes, self.max_response_bytes, self.max_cached_response_bytes,
           self.max_operations, self.slots, self.rdma_read_depth);
    }
};

struct CallbackSecurity {
    rpc::Flavor flavor{};
    rpc::AuthSys sys;
    std::uint32_t gss_service = 0;
    Bytes gss_server_handle;
    Bytes gss_client_handle;

    static void fields(auto& io, auto& self) {
        io(self.flavor);
        if (self.flavor == rpc::Flavor::sys) {
            io(self.sys);
        } else if (self.flavor == rpc::Flavor::gss) {
            io(self.gss_service, self.gss_server_handle, self.gss_client_handle);
        } else {
            io.require(self.flavor == rpc::Flavor::none);
        }
    }
};

using CallbackSecurityList = xdr::List<CallbackSecurity, 8>;

struct CreateSessionResult {
    SessionId session{};
    std::uint32_t sequence = 0;
    std::uint32_t flags = 0;
    ChannelAttributes fore;
    ChannelAttributes back;
    static void fields(auto& io, auto& self) { io(self.session, self.sequence, self.flags, self.fore, self.back); }
};

struct CreateSession {
    static constexpr auto op = Op::create_session;
    using Response = CreateSessionResult;
    ClientId client{};
    std::uint32_t sequence = 0;
    std::uint32_t flags = 0;
    ChannelAttributes fore;
    ChannelAttributes back;
    std::uint32_t callback_program = 0;
    CallbackSecurityList callback_security;
    static void fields(auto& io, auto& self) {
        io(self.client, self.sequence, self.flags, self.fore, self.back, self.callback_program, self.callback_security);
    }
};

struct DestroySession {
    static constexpr auto op = Op::destroy_session;
    using Response = Nothing;
    SessionId session{};
    static void fields(auto& io, auto& self) { io(self.session); }
};

struct DestroyClientId {
    static constexpr auto op = Op::destroy_clientid;
    using Response = Nothing;
    ClientId client{};
    static void fields(auto& io, auto& self) { io(self.client); }
};

struct BackchannelCtl {
    static constexpr auto op = Op::backchannel_ctl;
    using Response = Nothing;
    std::uint32_t callback_program = 0;
    CallbackSecurityList callback_security;
    static void fields(auto& io, auto& self) { io(self.callback_program, self.callback_security); }
};

struct BindConnToSession {
    static constexpr auto op = Op::bind_conn_to_session;
    using Response = BindConnToSession;
    /// In a reply, `fore_or_both` stands for both.
    enum class Direction : std::uint32_t { fore = 1, back = 2, fore_or_both = 3, back_or_both = 7 };

    SessionId session{};
    Direction direction{};
    bool rdma_mode = false;
    static void fields(auto& io, auto& self) { io(self.session, self.direction, self.rdma_mode); }
};

struct SequenceResult {
    SessionId session{};
    std::uint32_t sequence = 0;
    std::uint32_t slot = 0;
    std::uint32_t highest_slot = 0;
    std::uint32_t target_highest_slot = 0;
    std::uint32_t flags = 0;
    static void fields(auto& io, auto& self) {
        io(self.session, self.sequence, self.slot, self.highest_slot, self.target_highest_slot, self.flags);
    }
};

struct Sequence {
    static constexpr auto op = Op::sequence;
    using Response = SequenceResult;
    SessionId session{};
    std::uint32_t sequence = 0;
    std::uint32_t slot = 0;
    std::uint32_t highest_slot = 0;
    bool cache_this = false;
    static void fields(auto& io, auto& self) {
        io(self.session, self.sequence, self.slot, self.highest_slot, self.cache_this);
    }
};

struct SetSsv {
    static constexpr auto op = Op::set_ssv;
    using Response = Nothing;
    Bytes secret;
    Bytes digest;
    static void fields(auto& io, auto& self) { io(self.secret, self.digest); }
};

struct ReclaimComplete {
    static constexpr auto op = Op::reclaim_complete;
    using Response = Nothing;
    bool one_file_system = false;
    static void fields(auto& io, auto& self) { io(self.one_file_system); }
};

}  // namespace sluice::nfs4
