#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/address.h"

/// The configuration after validation: plain values that start out as the defaults.
namespace sluice::config {

struct ClientList {
    bool this_host = true;
    std::vector<Network> networks;

    [[nodiscard]] bool admits(const Peer& peer) const {
        for (const Network& network : networks) {
            if (network.contains(peer.address)) return true;
        }
        return this_host && peer.on_this_host;
    }
};

struct Server {
    std::string state_dir = "/var/lib/sluice";
    std::string admin_socket = "/run/sluice/admin.sock";
    std::chrono::seconds lease{90};
    std::optional<unsigned> reactors;  // empty: chosen from the number of cores
    std::optional<unsigned> workers;
};

struct Tcp {
    std::optional<Address> listen = Address::parse("*:2049");
};

struct Rdma {
    std::optional<Address> listen = Address::parse("*:20049");
    /// `listen = auto`: a missing device is waited for, not an error.
    bool wait_for_device = true;
    std::uint32_t credits = 128;
    std::uint32_t callback_credits = 16;
    std::uint32_t recv_batch = 16;
    std::optional<std::uint8_t> ack_timeout_exponent;  // 4.096 us * 2^n; empty takes the client's
    std::uint8_t rnr_retry = 0;
    std::optional<std::uint8_t> dscp;  // empty takes the client's
};

struct Metrics {
    std::optional<Address> listen;
};

enum class Layout { none, striped, mirrored };

struct Export {
    std::string name;
    std::string path;
    ClientList clients;
    bool read_only = false;
    bool root_squash = true;
    bool secure_ports = true;
    Layout layout = Layout::none;
    std::vector<std::string> data_servers;
    std::uint32_t stripe_unit_bytes = 1U << 20U;
    std::uint32_t mirrors = 2;
};

struct DataServer {
    std::string name;
    Address tcp;
    std::optional<Address> rdma;
};

struct Store {
    std::string path;
    ClientList clients;
};

struct Pnfs {
    std::string key_file = "/etc/sluice/cluster.key";
};

struct Settings {
    Server server;
    Tcp tcp;
    Rdma rdma;
    Metrics metrics;
    std::vector<Export> exports;
    std::vector<DataServer> data_servers;
    std::optional<Store> store;
    Pnfs pnfs;
};

}  // namespace sluice::config
