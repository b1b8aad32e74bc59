#pragma once

#include <map>
#include <set>

#include "tests/simulation/callback_wire.h"
#include "tests/simulation/linux_link.h"
#include "tests/simulation/scenario.h"

namespace sluice::simulation {

/// A stand-in for NFS's forward channel. Each call carries the client's number and whether it is on the first
/// connection, and each reply the flags of SEQUENCE.
inline constexpr std::uint32_t forward_program = 0x20000098;
enum class Procedure : std::uint32_t { sequence = 1, bind };

void insist(bool holds, const char* violation);

/// A mount of the Linux client: its connections, its state manager and its callback thread. It checks each callback
/// against what it has granted.
class LinuxClient {
public:
    LinuxClient(test::FabricListener& listener, std::mt19937_64& random, const Scenario& scenario,
                std::uint32_t number);

    /// Makes one of the moves that are open to it. Returns false if there is none.
    bool step();
    /// Forward calls, sent round-robin.
    void call(unsigned count);
    void disconnect(std::size_t connection);
    /// A lease renewal, which is how an idle client learns that it must bind again.
    void renew_if_unbound();

    /// Whether the callback with this number was carried out.
    [[nodiscard]] bool has_run(std::uint32_t number) const { return runs_.contains(number); }

    bool mute = false;
    Outcome outcome;

private:
    struct Call {
        Procedure procedure;
        bool by_state_manager;
    };

    struct Transport {
        std::unique_ptr<LinuxLink> link;
        std::deque<Call> unsent;
        std::map<rpc::Xid, Call> unanswered;
    };

    [[nodiscard]] bool one_in(unsigned times) { return random_() % times == 0; }
    Transport& next_transport();

    bool send_call(std::size_t connection);
    bool handle_completion(std::size_t connection);
    void on_reply(Transport& transport, Bytes message);
    bool run_state_manager();

    void allow_reruns();
    void check_window();
    bool serve_callback();
    std::vector<std::byte> execute(const ReceivedCallback& callback);
    bool send_callback_reply();

    test::FabricListener& listener_;
    std::mt19937_64& random_;
    const Scenario& scenario_;
    const std::uint32_t number_;
    std::vector<Transport> transports_;
    std::size_t cursor_ = 0;
    std::uint32_t last_xid_ = 0;
    /// How rarely the completion handler gets the processor, for now.
    unsigned handler_lag_ = 1;

    bool must_check_lease_ = false;
    bool must_bind_ = true;
    bool is_bound_ = false;
    unsigned state_manager_calls_ = 0;

    std::vector<std::uint32_t> slot_sequences_;
    std::deque<ReceivedCallback> callbacks_;
    std::deque<std::vector<std::byte>> replies_;
    /// Whether each callback that has run may run again, because its reply may have been lost.
    std::map<std::uint32_t, bool> runs_;
    /// The callback that each slot carried out last.
    std::vector<std::optional<std::uint32_t>> slot_runs_;

    // For the present connection: each grant that the server may be acting on, from the oldest.
    std::deque<std::uint32_t> grants_{1};
    std::set<rpc::Xid> seen_;
    /// Callbacks received, less the replies that the server has certainly seen.
    std::uint64_t unaccounted_ = 0;
};

}  // namespace sluice::simulation
