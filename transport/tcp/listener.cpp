#include "transport/tcp/listener.h"

#include <sys/epoll.h>

#include <deque>

#include "base/log.h"
#include "transport/tcp/lane.h"
#include "transport/tcp/socket.h"

namespace sluice::tcp {
namespace {

constexpr unsigned accepts_in_a_turn = 32;
constexpr std::chrono::milliseconds accept_pause{100};
/// A reactor's share of memory must fit several of the largest calls and replies.
constexpr std::size_t min_lane_bytes = 8 * mebibyte;

Result<UniqueFd> listen_on(const Address& address) {
    auto opened = open_socket(address);
    if (!opened && opened.error() == std::errc::address_family_not_supported && address.is_ipv6() &&
        address.is_wildcard()) {
        return listen_on(*Address::parse("0.0.0.0", address.port()));
    }
    TRY_LET(socket, std::move(opened));
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address.is_ipv6()) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(socket.get(), address.raw(), address.raw_size()) != 0) return fail_with_errno();
    if (listen(socket.get(), SOMAXCONN) != 0) return fail_with_errno();
    return std::move(socket);
}

Address address_of(const UniqueFd& socket) {
    sockaddr_in6 raw{};
    socklen_t size = sizeof raw;
    getsockname(socket.get(), reinterpret_cast<sockaddr*>(&raw), &size);
    return Address(reinterpret_cast<sockaddr*>(&raw));
}

}  // namespace

class Listener::Acceptor final : private Reactor::Watcher {
public:
    Acceptor(rpc::Server& server, UniqueFd socket, const Limits& limits)
        : server_(server), reactor_(server.reactor(0)), socket_(std::move(socket)) {
        const std::size_t share = std::max(limits.buffer_bytes / server.lanes(), min_lane_bytes);
        for (std::size_t lane = 0; lane < server.lanes(); ++lane)
            lanes_.emplace_back(server.reactor(lane), limits, share);
        reactor_.watch(socket_.get(), EPOLLIN, *this);
    }

    ~Acceptor() override {
        reactor_.cancel(pause_timer_);
        reactor_.unwatch(socket_.get(), *this);
    }

    [[nodiscard]] Address address() const { return address_of(socket_); }
    [[nodiscard]] const std::deque<Lane>& lanes() const { return lanes_; }

private:
    void on_ready(std::uint32_t /*epoll_events*/) override {
        for (unsigned i = 0; i < accepts_in_a_turn; ++i) {
            sockaddr_in6 raw{};
            socklen_t size = sizeof raw;
            auto* remote = reinterpret_cast<sockaddr*>(&raw);
            UniqueFd accepted(accept4(socket_.get(), remote, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
            if (!accepted) {
                if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) pause(errno);
                return;
            }
            exhausted_ = false;
            hand_over(std::move(accepted), Address(remote));
        }
    }

    /// Clients wait in the kernel's backlog until there are descriptors again.
    void pause(int error) {
        if (!std::exchange(exhausted_, true)) {
            log::warning("new TCP connections must wait: {}", std::generic_category().message(error));
        }
        reactor_.watch(socket_.get(), 0, *this);
        pause_timer_ = reactor_.after(accept_pause, [this] { reactor_.watch(socket_.get(), EPOLLIN, *this); });
    }

    void hand_over(UniqueFd accepted, const Address& remote) {
        const auto seat = server_.admit(remote, address_of(accepted), false);
        if (!seat) return;
        const auto stream = std::make_shared<Stream>(seat, std::move(accepted), lanes_[seat->lane]);
        seat->reactor.post([stream] {
            try {
                stream->start();
            } catch (const std::system_error& error) {
                log::warning("cannot serve {}: {}", stream->peer().address.to_string(), error.what());
            }
        });
    }

    rpc::Server& server_;
    Reactor& reactor_;
    UniqueFd socket_;
    std::deque<Lane> lanes_;
    Reactor::TimerId pause_timer_{};
    bool exhausted_ = false;
};

Listener::Listener(rpc::Server& server, const Address& address, const Limits& limits) {
    auto socket = listen_on(address);
    if (!socket) {
        throw std::system_error(std::make_error_code(socket.error()),
                                "cannot listen for TCP on " + address.to_string());
    }
    acceptor_ = std::make_unique<Acceptor>(server, std::move(*socket), limits);
}

Listener::~Listener() = default;

Address Listener::address() const {
    return acceptor_->address();
}

std::size_t Listener::buffer_bytes_in_use() const {
    std::size_t total = 0;
    for (const Lane& lane : acceptor_->lanes()) total += lane.buffers.bytes_in_use();
    return total;
}

}  // namespace sluice::tcp
