// bad_rdma_peer ADDRESS CONNECTS: sends each malformed message to the lab's server on a connection of its own and
// checks the answer, then connects and leaves CONNECTS times, with calls outstanding.
#include <fmt/core.h>

#include "tests/rdma/bad_messages.h"
#include "transport/verbs/connect.h"

namespace sluice::test {
namespace {

constexpr std::chrono::seconds patience{20};
constexpr std::uint32_t good_xid = 1;

class Visit {
public:
    explicit Visit(const Address& server)
        : link_(verbs::open_link(server, patience).value()),
          peer_(link_->queue_pair(), *link_, 8, rdma::max_inline_bytes) {}
    ~Visit() { link_->disconnect(); }

    void send_good_call() { peer_.send(framed({.xid = rpc::Xid{good_xid}, .credits = 8}, null_call(good_xid))); }

    bool gets_the_right_answer(const BadMessage& bad) {
        peer_.send(bad.bytes);
        if (bad.answer == BadMessage::Answer::disconnect) return next().empty() && peer_.lost;
        if (bad.answer != BadMessage::Answer::silence && !bad.is_answered_by(next())) return false;
        send_good_call();
        const Message reply = next();
        return xdr::Decoder(reply).read<std::uint32_t>() == good_xid;
    }

private:
    Message next() {
        while (peer_.inbox.empty()) {
            if (peer_.lost || !link_->wait(patience)) return {};
        }
        Message message = std::move(peer_.inbox.front());
        peer_.inbox.pop_front();
        return message;
    }

    std::unique_ptr<rdma::Link> link_;
    ScriptedPeer peer_;
};

int run(const Address& server, int connects) {
    int wrong = 0;
    for (const BadMessage& bad : bad_messages()) {
        if (Visit(server).gets_the_right_answer(bad)) continue;
        fmt::print(stderr, "wrong answer to {}\n", bad.name);
        ++wrong;
    }
    for (int count = 0; count < connects; ++count) {
        Visit visit(server);
        if (count % 2 == 0) visit.send_good_call();
    }
    return wrong;
}

}  // namespace
}  // namespace sluice::test

int main(int count, char** arguments) {
    if (count != 3) return 2;
    return sluice::test::run(sluice::Address::parse(arguments[1], 20049).value(), std::stoi(arguments[2]));
}
