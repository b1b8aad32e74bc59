#include "daemon/admin/channel.h"

#include <climits>

#include "base/bytes.h"

namespace sluice::daemon::admin {
namespace {

constexpr std::size_t max_answer_bytes = 256 * mebibyte;

bool xdr_text(XDR* stream, std::string& text, std::size_t most) {
    auto size = static_cast<u_int>(text.size());
    if (xdr_u_int(stream, &size) == FALSE || size > most) return false;
    text.resize(size);
    return xdr_opaque(stream, text.data(), size) != FALSE;
}

}  // namespace

Result<sockaddr_un> unix_address(const std::string& path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path.empty()) return fail(std::errc::no_such_file_or_directory);
    if (path.size() >= sizeof address.sun_path) return fail(std::errc::filename_too_long);
    path.copy(address.sun_path, path.size());
    return address;
}

Result<UniqueFd> connect_to(const std::string& path) {
    TRY_LET(address, unix_address(path));
    UniqueFd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!socket || connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
        return fail_with_errno();
    }
    return socket;
}

bool_t xdr_request(XDR* stream, Request* request) {
    return xdr_text(stream, request->subject, PATH_MAX) && xdr_u_int(stream, &request->count) != FALSE;
}

bool_t xdr_answer(XDR* stream, Answer* answer) {
    bool_t ok = answer->has_value();
    if (xdr_bool(stream, &ok) == FALSE) return FALSE;
    if (ok == FALSE && answer->has_value()) *answer = fail(std::string());
    return xdr_text(stream, *answer ? **answer : answer->error(), max_answer_bytes);
}

}  // namespace sluice::daemon::admin
