#pragma once

#include <boost/intrusive/list.hpp>
#include <optional>

#include "base/quota.h"
#include "base/unique_fd.h"
#include "transport/rpc/served_connection.h"
#include "transport/tcp/listener.h"
#include "transport/tcp/record_reader.h"

namespace sluice::tcp {

class Lane;

/// What one host may hold of a reactor's buffers.
struct HostShare {
    /// In half-received records and unread replies.
    QuotaRef bytes;
    /// Records that may grow beyond that, since they would otherwise wait for each other.
    QuotaRef overdrafts;
};

/// One client's TCP connection. It reads once a turn, so that busy clients take turns, and writes a turn's replies
/// together. While it has too much in hand it stops reading, and TCP holds the client back.
class Stream final : public rpc::ServedConnection, public boost::intrusive::list_base_hook<>, private Reactor::Watcher {
public:
    Stream(std::shared_ptr<rpc::Seat> seat, UniqueFd socket, Lane& lane);

    /// On its own reactor. The constructor runs on the listener's.
    void start();
    void retry_if_starved();
    /// Drops the connection if the peer has left it half done for too long.
    void check_progress(Instant now, bool memory_is_short);

private:
    /// Tells a stalled transfer from a slow one, without reading the clock on the data path.
    class Progress {
    public:
        void moved(std::size_t bytes) { bytes_ += bytes; }
        void completed() { since_.reset(); }
        void count_only_whole_records() { bytes_ = 0; }
        [[nodiscard]] Duration stalled_for(Instant now, bool waiting_for_peer);

    private:
        std::size_t bytes_ = 0;
        std::optional<Instant> since_;
    };

    void on_ready(std::uint32_t epoll_events) override;
    void send_reply(rpc::ServedCall& call) override;
    void send_callback(rpc::Xid xid, Bytes message) override;
    void on_drop() override;
    void on_retire() override;

    [[nodiscard]] bool has_capacity() const;
    void charge_host();
    [[nodiscard]] bool host_may_read();
    void receive();
    void serve_buffered();
    void handle(rpc::ServedCall& call, RecordReader::Record record);
    void stop_for(RecordReader::Stop stop);
    void resume_soon();
    void resume();

    void enqueue(rpc::ServedCall& call);
    void flush_deferred();
    void flush();
    [[nodiscard]] bool write_some();
    [[nodiscard]] Result<std::size_t> write_replies(std::size_t& offered);
    [[nodiscard]] Result<std::size_t> write_tail(Pipe& tail, std::size_t& offered);
    void discard_first();
    void watch(std::uint32_t events, bool wanted);
    void give_up(std::string_view cause);

    UniqueFd socket_;
    Lane& lane_;
    std::uint32_t events_ = 0;
    const Instant accepted_at_;
    Charge held_;
    Charge overdraft_;

    std::optional<RecordReader> reader_;
    Instant last_read_;
    std::size_t request_bytes_ = 0;
    bool has_spoken_ = false;
    bool paused_ = false;
    bool starved_ = false;
    bool input_ended_ = false;
    Progress input_;
    MemberTask<Stream, &Stream::resume> resume_task_{*this};
    bool resume_posted_ = false;

    TaskList unsent_;
    std::size_t unsent_bytes_ = 0;
    std::size_t unsent_buffer_bytes_ = 0;
    std::size_t sent_of_first_ = 0;
    Progress output_;
    MemberTask<Stream, &Stream::flush_deferred> flush_task_{*this};
    bool flush_due_ = false;
};

}  // namespace sluice::tcp
