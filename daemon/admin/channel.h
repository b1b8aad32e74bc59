#pragma once

#include <rpc/rpc.h>
#include <sys/un.h>

#include "base/unique_fd.h"
#include "daemon/admin/protocol.h"

/// What both ends of the admin socket share.
namespace sluice::daemon::admin {

[[nodiscard]] Result<sockaddr_un> unix_address(const std::string& path);
[[nodiscard]] Result<UniqueFd> connect_to(const std::string& path);

/// libtirpc filters, for either direction.
bool_t xdr_request(XDR* stream, Request* request);
bool_t xdr_answer(XDR* stream, Answer* answer);

template <class T>
[[nodiscard]] xdrproc_t as_filter(bool_t (*filter)(XDR*, T*)) {
    return reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(filter));
}

}  // namespace sluice::daemon::admin
