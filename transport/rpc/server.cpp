#include "transport/rpc/server.h"

#include <ifaddrs.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>

#include "base/log.h"
#include "transport/rpc/dispatcher.h"

namespace sluice::rpc {
namespace {

/// Listing the interfaces takes a lock of the whole network stack, so a storm of connections shares one answer.
class OwnAddresses {
public:
    bool contains(const Address& address, Instant now) {
        // A neighbour on another link may have the same one.
        if (address.is_ipv6() &&
            IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(address.raw())->sin6_addr))
            return false;
        const std::lock_guard lock(mutex_);
        if (now >= stale_at_) refresh(now);
        return std::ranges::any_of(addresses_, [&](const Address& own) { return own.same_host(address); });
    }

private:
    void refresh(Instant now) {
        addresses_.clear();
        ifaddrs* interfaces = nullptr;
        if (getifaddrs(&interfaces) != 0) return;
        for (const ifaddrs* entry = interfaces; entry != nullptr; entry = entry->ifa_next) {
            const sockaddr* own = entry->ifa_addr;
            if (own != nullptr && (own->sa_family == AF_INET || own->sa_family == AF_INET6))
                addresses_.emplace_back(own);
        }
        freeifaddrs(interfaces);
        stale_at_ = now + std::chrono::milliseconds(100);
    }

    std::mutex mutex_;
    std::vector<Address> addresses_;
    Instant stale_at_;
};

}  // namespace

struct Server::Seating {
    void vacate(const Seat& seat) {
        const std::lock_guard lock(mutex);
        --total;
        unlisted -= seat.is_listed ? 0 : 1;
        --by_lane[seat.lane];
        const auto host = by_host.find(seat.peer.address.host());
        if (--host->second == 0) by_host.erase(host);
    }

    std::mutex mutex;
    std::size_t total = 0;
    std::size_t unlisted = 0;
    std::vector<std::size_t> by_lane;
    std::map<std::string, std::size_t> by_host;
    std::uint64_t last_id = 0;
    Counter refused;
    bool closed = false;
    OwnAddresses own_addresses;
};

Server::Server(const std::vector<Reactor*>& reactors, WorkerPool& workers, ConnectionLimits limits)
    : limits_(std::move(limits)), seating_(std::make_shared<Seating>()) {
    for (Reactor* reactor : reactors) {
        dispatchers_.push_back(std::make_unique<Dispatcher>(*reactor, workers, reactors.size() > 1, programs_));
    }
    seating_->by_lane.resize(reactors.size());
}

Server::~Server() = default;

void Server::add_program(std::uint32_t number, std::uint32_t version, Service& service) {
    programs_.push_back({number, version, &service});
}

Reactor& Server::reactor(std::size_t lane) const {
    return dispatchers_[lane]->reactor();
}

std::shared_ptr<Seat> Server::admit(const Address& remote, const Address& local, bool over_rdma) {
    const Peer peer{remote, local, over_rdma,
                    remote.is_loopback() || remote.same_host(local) ||
                        seating_->own_addresses.contains(remote, reactor(0).clock().now())};
    const bool is_listed = limits_.is_listed(peer);
    const std::string host = remote.host();
    Seating& seating = *seating_;
    const std::lock_guard lock(seating.mutex);
    if (seating.closed) return nullptr;
    const std::size_t from_host = seating.by_host.contains(host) ? seating.by_host[host] : 0;
    if (seating.total >= limits_.total || from_host >= limits_.per_host ||
        (!is_listed && (seating.unlisted >= limits_.unlisted || from_host >= limits_.per_unlisted_host))) {
        seating.refused.add();
        if (std::has_single_bit(seating.refused.value())) {
            log::warning("refused a connection from {}, which has {} of the {} that are open ({} refused so far)", host,
                         from_host, seating.total, seating.refused.value());
        }
        return nullptr;
    }
    const std::size_t lane = std::min_element(seating.by_lane.begin(), seating.by_lane.end()) - seating.by_lane.begin();
    ++seating.total;
    seating.unlisted += is_listed ? 0 : 1;
    ++seating.by_lane[lane];
    ++seating.by_host[host];
    return {new Seat{ConnectionId{++seating.last_id}, peer, lane, reactor(lane), *dispatchers_[lane], is_listed},
            [shared = seating_](Seat* seat) { shared->vacate(*std::unique_ptr<Seat>(seat)); }};
}

std::vector<Ledger> Server::connections() const {
    std::vector<Ledger> ledgers;
    for (const auto& dispatcher : dispatchers_) {
        for (const auto& connection : dispatcher->connections()) {
            if (connection->is_open()) ledgers.push_back(connection->ledger());
        }
    }
    std::sort(ledgers.begin(), ledgers.end(), [](const Ledger& a, const Ledger& b) { return a.id < b.id; });
    return ledgers;
}

std::uint64_t Server::refused() const {
    return seating_->refused.value();
}

void Server::drain() {
    {
        const std::lock_guard lock(seating_->mutex);
        seating_->closed = true;
    }
    for (const auto& dispatcher : dispatchers_) dispatcher->drop_all();
    for (bool drained = false; !drained;) {
        bool busy = false;
        for (const auto& dispatcher : dispatchers_) busy |= dispatcher->reactor().turn();
        if (busy) continue;
        drained = std::all_of(dispatchers_.begin(), dispatchers_.end(), [](const auto& one) { return one->drained(); });
        if (!drained) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

}  // namespace sluice::rpc
