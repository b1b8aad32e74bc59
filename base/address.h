#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sluice {

/// An IPv4 or IPv6 address and a port. IPv4-mapped IPv6 addresses are stored as IPv4.
class Address {
public:
    Address() = default;
    explicit Address(const sockaddr* raw);

    /// Reads `192.0.2.1:2049`, `[2001:db8::1]:2049` or `*:2049` (the IPv6 wildcard, which serves both families).
    /// A missing port becomes `default_port`.
    [[nodiscard]] static std::optional<Address> parse(std::string_view text, std::uint16_t default_port = 0);

    [[nodiscard]] const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&storage_); }
    [[nodiscard]] socklen_t raw_size() const;
    [[nodiscard]] bool is_ipv6() const { return storage_.sin6_family == AF_INET6; }
    [[nodiscard]] bool is_wildcard() const;
    [[nodiscard]] bool is_loopback() const;
    [[nodiscard]] bool same_host(const Address& other) const;
    [[nodiscard]] std::uint16_t port() const { return ntohs(storage_.sin6_port); }
    [[nodiscard]] Address with_port(std::uint16_t port) const;
    [[nodiscard]] std::string host() const;
    [[nodiscard]] std::string to_string() const;

    friend bool operator==(const Address& a, const Address& b) { return a.same_host(b) && a.port() == b.port(); }

private:
    sockaddr_in6 storage_{};
};

/// A range of addresses: `192.0.2.0/24`, `2001:db8::/32`, or one address.
class Network {
public:
    [[nodiscard]] static std::optional<Network> parse(std::string_view text);
    [[nodiscard]] bool contains(const Address& address) const;
    [[nodiscard]] std::string to_string() const;
    friend bool operator==(const Network&, const Network&) = default;

private:
    Address base_;
    unsigned prefix_bits_ = 0;
};

/// The other end of a connection.
struct Peer {
    Address address;
    Address local_address;
    bool over_rdma = false;
    /// Loopback, or one of this host's own addresses.
    bool on_this_host = false;
};

}  // namespace sluice
