#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <vector>

#include "transport/rdma/queue_pair.h"

namespace sluice::test {

/// An RDMA fabric in memory, as strict as hardware. Nothing moves until step(), and the seed decides what moves next.
///
/// A request touches memory only when it is carried out, a Send needs a posted Receive (there are no RNR retries), keys
/// and bounds are checked at both ends, and a send slot is free only once a signalled completion has been delivered. An
/// error kills the queue pair and flushes the rest. Breaking a rule of the verbs interface throws std::logic_error.
class Fabric {
public:
    enum class Access { local, remote_read, remote_write, remote };

    /// A protection domain. As a registrar it gives the access that it was made with. Any thread may use it.
    class Memory final : public BufferPool::Registrar {
    public:
        explicit Memory(Access pool_access) : pool_access_(pool_access) {}

        /// Peers name the bytes by `remote_offset`, or else by their address. The key is both local and remote.
        std::uint32_t expose(MutableBytes bytes, Access access, std::optional<std::uint64_t> remote_offset = {});
        /// Returns whether the key was valid.
        bool invalidate(std::uint32_t key);
        Result<std::uint32_t> add(MutableBytes slab) override;
        void remove(MutableBytes slab) override;

        [[nodiscard]] bool holds(const rdma::LocalMemory& local) const;
        [[nodiscard]] std::optional<MutableBytes> find(const rdma::Segment& segment, Access access) const;

    private:
        struct Region {
            MutableBytes bytes;
            Access access;
            std::uint64_t remote_offset;
        };

        const Access pool_access_;
        mutable std::mutex mutex_;
        std::map<std::uint32_t, Region> regions_;
        std::uint32_t last_key_ = 0;
    };

    struct Counts {
        std::uint64_t send_doorbells = 0;
        std::uint64_t receive_doorbells = 0;
        std::uint64_t requests = 0;
        std::uint64_t signalled = 0;
        std::uint64_t copied = 0;
        std::uint64_t invalidations = 0;
    };

    class End : public rdma::QueuePair {
    public:
        [[nodiscard]] virtual std::size_t posted_receives() const = 0;
        /// What the other end gave to accept(), once it has.
        [[nodiscard]] virtual std::optional<Bytes> accepted_with() const = 0;
        /// What the other end has done, even if it is gone.
        [[nodiscard]] virtual const Counts& peer_counts() const = 0;
        [[nodiscard]] virtual std::uint64_t events_delivered() const = 0;
        /// While deaf, this end takes nothing off the wire, and the other end's requests wait for ever.
        virtual void set_deaf(bool deaf) = 0;
    };

    struct Side {
        std::shared_ptr<Memory> memory;
        rdma::QueuePair::Capabilities capabilities;
    };

    static constexpr std::uint32_t max_copied_bytes = 256;

    explicit Fabric(std::uint64_t seed) : random_(seed) {}

    /// The fabric outlives both ends.
    [[nodiscard]] std::pair<std::unique_ptr<End>, std::unique_ptr<End>> connect(const Side& first, const Side& second);
    /// Carries out one work request or delivers one event. Returns false if there is neither.
    bool step();

    /// Sends that found no Receive.
    [[nodiscard]] std::uint64_t rnr_errors() const { return rnr_errors_; }
    [[nodiscard]] std::size_t queue_pairs() const { return queue_pairs_; }
    [[nodiscard]] std::mt19937_64& random() { return random_; }

private:
    class Port;

    std::mt19937_64 random_;
    /// Every end that may have something to do.
    std::vector<Port*> busy_;
    std::uint64_t rnr_errors_ = 0;
    std::size_t queue_pairs_ = 0;
};

}  // namespace sluice::test
