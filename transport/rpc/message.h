#pragma once

#include "transport/xdr/wire.h"

/// ONC RPC version 2 (RFC 5531).
namespace sluice::rpc {

enum class Xid : std::uint32_t {};
enum class MessageType : std::uint32_t { call = 0, reply = 1 };
enum class Flavor : std::uint32_t { none = 0, sys = 1, gss = 6 };

struct AuthSys {
    std::uint32_t stamp = 0;
    std::string_view machine;
    std::uint32_t uid = 0;
    std::uint32_t gid = 0;
    xdr::List<std::uint32_t, 16> groups;

    static void fields(auto& io, auto& self) {
        io(self.stamp, self.machine, self.uid, self.gid, self.groups);
        io.require(self.machine.size() <= 255);
    }
};

struct Credential {
    Flavor flavor = Flavor::none;
    AuthSys sys;  // when the flavor is sys
};

struct CallHeader {
    Xid xid{};
    std::uint32_t program = 0;
    std::uint32_t version = 0;
    std::uint32_t procedure = 0;
    Credential credential;
};

}  // namespace sluice::rpc
