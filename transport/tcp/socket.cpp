#include "transport/tcp/socket.h"

#include <netinet/tcp.h>

namespace sluice::tcp {

Result<UniqueFd> open_socket(const Address& address) {
    UniqueFd opened(socket(address.raw()->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!opened) return fail_with_errno();
    set_option(opened, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(opened, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(opened, IPPROTO_TCP, TCP_KEEPIDLE, 60);
    set_option(opened, IPPROTO_TCP, TCP_KEEPINTVL, 10);
    set_option(opened, IPPROTO_TCP, TCP_KEEPCNT, 6);
    return opened;
}

void set_option(const UniqueFd& socket, int level, int name, int value) {
    setsockopt(socket.get(), level, name, &value, sizeof value);
}

}  // namespace sluice::tcp
