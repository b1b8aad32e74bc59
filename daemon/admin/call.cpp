#include "daemon/admin/call.h"

#include <fmt/core.h>

#include <memory>

#include "daemon/admin/channel.h"

namespace sluice::daemon::admin {
namespace {

// Reports come from memory. The other procedures wait for clients, disks or data servers, as long as it takes.
timeval patience_for(Procedure procedure) {
    constexpr timeval brief{.tv_sec = 30};
    constexpr timeval week{.tv_sec = 7L * 24 * 3600};
    return procedure <= Procedure::limits ? brief : week;
}

}  // namespace

Answer call(const std::string& socket_path, Request request) {
    const auto socket = connect_to(socket_path);
    if (!socket) {
        return fail(fmt::format("cannot reach sluiced at {}: {}. {}", socket_path,
                                std::make_error_code(socket.error()).message(),
                                socket.error() == std::errc::permission_denied
                                    ? "Only root and the daemon's own user may use this socket"
                                    : "Is it running? If its admin_socket is elsewhere, give --socket"));
    }
    sockaddr_un address = *unix_address(socket_path);
    netbuf server{sizeof address, sizeof address, &address};
    const auto destroy = [](CLIENT* handle) { clnt_destroy(handle); };
    const std::unique_ptr<CLIENT, decltype(destroy)> client(
        clnt_vc_create(socket->get(), &server, rpc_program, rpc_version, 0, 0));
    if (!client) return fail(std::string(clnt_spcreateerror(socket_path.c_str())));

    Answer answer;
    const clnt_stat status = clnt_call(client.get(), static_cast<rpcproc_t>(request.procedure), as_filter(xdr_request),
                                       &request, as_filter(xdr_answer), &answer, patience_for(request.procedure));
    if (status != RPC_SUCCESS)
        return fail(fmt::format("no answer from sluiced at {}", clnt_sperror(client.get(), socket_path.c_str())));
    return answer;
}

}  // namespace sluice::daemon::admin
