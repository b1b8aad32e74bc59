#include "tests/fabric/fabric.h"

#include <boost/circular_buffer.hpp>
#include <stdexcept>

namespace sluice::test {
namespace {

using rdma::Failure;
using rdma::Opcode;

void insist(bool rule_is_kept, const char* breach) {
    if (!rule_is_kept) throw std::logic_error(breach);
}

std::uint64_t address_of(Bytes bytes) {
    return reinterpret_cast<std::uintptr_t>(bytes.data());
}

bool lies_within(std::uint64_t start, std::uint64_t size, std::uint64_t region_start, std::uint64_t region_size) {
    return start >= region_start && size <= region_size && start - region_start <= region_size - size;
}

}  // namespace

std::uint32_t Fabric::Memory::expose(MutableBytes bytes, Access access, std::optional<std::uint64_t> remote_offset) {
    const std::lock_guard lock(mutex_);
    regions_[++last_key_] = {bytes, access, remote_offset.value_or(address_of(bytes))};
    return last_key_;
}

bool Fabric::Memory::invalidate(std::uint32_t key) {
    const std::lock_guard lock(mutex_);
    return regions_.erase(key) > 0;
}

Result<std::uint32_t> Fabric::Memory::add(MutableBytes slab) {
    std::memset(slab.data(), 0xA5, slab.size());  // so that bytes which nobody wrote do not pass for padding
    return expose(slab, pool_access_);
}

void Fabric::Memory::remove(MutableBytes slab) {
    const std::lock_guard lock(mutex_);
    std::erase_if(regions_, [&](const auto& entry) { return entry.second.bytes.data() == slab.data(); });
}

bool Fabric::Memory::holds(const rdma::LocalMemory& local) const {
    const std::lock_guard lock(mutex_);
    const auto found = regions_.find(local.key);
    return found != regions_.end() && lies_within(address_of(local.bytes), local.size(),
                                                  address_of(found->second.bytes), found->second.bytes.size());
}

std::optional<MutableBytes> Fabric::Memory::find(const rdma::Segment& segment, Access access) const {
    const std::lock_guard lock(mutex_);
    const auto found = regions_.find(static_cast<std::uint32_t>(segment.key));
    if (found == regions_.end()) return std::nullopt;
    const Region& region = found->second;
    if (region.access != access && region.access != Access::remote) return std::nullopt;
    if (!lies_within(segment.offset, segment.length, region.remote_offset, region.bytes.size())) return std::nullopt;
    return region.bytes.subspan(segment.offset - region.remote_offset, segment.length);
}

class Fabric::Port final : public End {
public:
    Port(Fabric& fabric, Side side)
        : fabric_(fabric),
          side_(std::move(side)),
          sends_(side_.capabilities.depths.sends),
          receives_(side_.capabilities.depths.receives),
          send_completions_(sends_.capacity()),
          receive_completions_(receives_.capacity()) {
        insist(side_.capabilities.copied_bytes <= max_copied_bytes, "the fabric cannot copy so much");
        ++fabric_.queue_pairs_;
    }

    ~Port() override {
        --fabric_.queue_pairs_;
        std::erase(fabric_.busy_, this);
        if (peer_ == nullptr) return;
        peer_->peer_ = nullptr;
        peer_->disconnect_is_due_ = true;
        peer_->wake();
    }

    void join(Port& other) {
        peer_ = &other;
        other.peer_ = this;
    }

    void report_to(Events& events) override {
        events_ = &events;
        wake();
    }
    [[nodiscard]] Capabilities capabilities() const override { return side_.capabilities; }
    [[nodiscard]] rpc::Ledger::QueuePair describe() const override { return {.device = "fabric"}; }
    [[nodiscard]] std::size_t posted_receives() const override { return receives_.size(); }
    [[nodiscard]] std::optional<Bytes> accepted_with() const override { return accepted_with_; }
    [[nodiscard]] const Counts& peer_counts() const override { return peer_counts_; }
    [[nodiscard]] std::uint64_t events_delivered() const override { return events_delivered_; }

    void set_deaf(bool deaf) override {
        deaf_ = deaf;
        if (peer_ != nullptr) peer_->wake();
    }

    Result<> accept(Bytes private_data) override {
        if (peer_ == nullptr) return fail(std::errc::connection_reset);
        peer_->accepted_with_.emplace(private_data.begin(), private_data.end());
        return {};
    }

    Result<> post_receives(std::span<const rdma::LocalMemory> buffers) override {
        insist(receives_.size() + receive_completions_.size() + buffers.size() <= receives_.capacity(),
               "the receive queue overflows");
        ++counts().receive_doorbells;
        for (const rdma::LocalMemory& buffer : buffers) receives_.push_back(buffer);
        wake();
        return {};
    }

    Result<> post_sends(std::span<const rdma::WorkRequest> requests) override {
        send_slots_ += requests.size();
        insist(send_slots_ <= sends_.capacity(), "the send queue overflows");
        ++counts().send_doorbells;
        for (const rdma::WorkRequest& request : requests) {
            sends_.push_back({request});
            ++counts().requests;
            counts().signalled += request.signalled ? 1 : 0;
            if (!request.copied) continue;
            insist(request.local.size() <= side_.capabilities.copied_bytes, "an inline Send is too large");
            std::ranges::copy(request.local.bytes, sends_.back().copy.begin());
            ++counts().copied;
        }
        wake();
        return {};
    }

    /// Does one of the things that it can, and returns false if there is none. An event may destroy this.
    bool act() {
        using Action = void (Port::*)();
        xdr::List<Action, 5> possible;
        if (!sends_.empty() && (peer_ == nullptr || !peer_->deaf_)) possible.push_back(&Port::carry_out_next);
        if (failed_ && !receives_.empty()) possible.push_back(&Port::flush_receive);
        if (events_ != nullptr) {
            if (!send_completions_.empty()) possible.push_back(&Port::deliver_send_completion);
            if (!receive_completions_.empty()) possible.push_back(&Port::deliver_receive_completion);
            if (disconnect_is_due_) possible.push_back(&Port::deliver_disconnect);
        }
        is_busy_ = !possible.empty();
        if (!is_busy_) return false;
        (this->*possible[fabric_.random_() % possible.size()])();
        return true;
    }

private:
    struct Posted {
        rdma::WorkRequest request;
        std::array<std::byte, max_copied_bytes> copy;
    };

    struct SendCompletion {
        Result<rdma::Ticket, Failure> outcome;
        std::size_t slots;
    };

    Counts& counts() { return peer_ != nullptr ? peer_->peer_counts_ : unseen_counts_; }

    void wake() {
        if (!std::exchange(is_busy_, true)) fabric_.busy_.push_back(this);
    }

    void carry_out_next() {
        const Posted& posted = sends_.front();
        const Result<void, Failure> done = carry_out(posted);
        ++unreported_slots_;
        failed_ = !done;
        if (!done || posted.request.signalled) {
            send_completions_.push_back(
                {done.map([&] { return posted.request.ticket; }), std::exchange(unreported_slots_, 0)});
        }
        sends_.pop_front();
    }

    Result<void, Failure> carry_out(const Posted& posted) {
        const rdma::WorkRequest& request = posted.request;
        if (failed_) return fail(Failure::flushed);
        insist(request.copied || request.local.size() == 0 || side_.memory->holds(request.local),
               "a work request names memory that is not registered");
        if (peer_ == nullptr || peer_->failed_) return fail(Failure::retries_exceeded);
        if (request.opcode == Opcode::read || request.opcode == Opcode::write) return transfer(request);
        return peer_->receive(request.copied ? Bytes(posted.copy).first(request.local.size()) : request.local.bytes,
                              request);
    }

    Result<void, Failure> transfer(const rdma::WorkRequest& request) {
        const MutableBytes local = request.local.bytes;
        if (local.empty()) return {};  // no key is checked for no bytes
        const bool reading = request.opcode == Opcode::read;
        const rdma::Segment range{request.remote_key, static_cast<std::uint32_t>(local.size()), request.remote_offset};
        const auto remote = peer_->side_.memory->find(range, reading ? Access::remote_read : Access::remote_write);
        if (!remote) return peer_->refuse(Failure::remote_access);
        std::memcpy((reading ? local : *remote).data(), (reading ? *remote : local).data(), local.size());
        return {};
    }

    Result<void, Failure> receive(Bytes message, const rdma::WorkRequest& request) {
        if (receives_.empty()) {
            ++fabric_.rnr_errors_;
            return fail(Failure::receiver_not_ready);
        }
        if (request.opcode == Opcode::send_with_invalidate) {
            ++peer_counts_.invalidations;
            const auto key = static_cast<std::uint32_t>(request.remote_key);
            if (!side_.capabilities.can_invalidate || !side_.memory->invalidate(key)) {
                return refuse(Failure::remote_access);
            }
        }
        const rdma::LocalMemory buffer = receives_.front();
        receives_.pop_front();
        insist(side_.memory->holds(buffer), "a Receive names memory that is not registered");
        wake();
        if (message.size() > buffer.size()) {
            receive_completions_.push_back(fail(Failure::local_length));
            return refuse(Failure::remote_invalid_request);
        }
        std::ranges::copy(message, buffer.bytes.begin());
        receive_completions_.push_back(message.size());
        return {};
    }

    /// A responder that refuses a request fails too.
    Result<void, Failure> refuse(Failure as_the_requester_sees_it) {
        failed_ = true;
        wake();
        return fail(as_the_requester_sees_it);
    }

    void flush_receive() {
        // The completion that says why comes first.
        if (events_ != nullptr && !send_completions_.empty()) return deliver_send_completion();
        receives_.pop_front();
        receive_completions_.push_back(fail(Failure::flushed));
    }

    void deliver_send_completion() {
        const SendCompletion completion = send_completions_.front();
        send_completions_.pop_front();
        send_slots_ -= completion.slots;
        ++events_delivered_;
        if (!completion.outcome) return events_->on_failed(completion.outcome.error());
        events_->on_completed(*completion.outcome);
    }

    void deliver_receive_completion() {
        const Result<std::size_t, Failure> size = receive_completions_.front();
        receive_completions_.pop_front();
        ++events_delivered_;
        if (!size) return events_->on_failed(size.error());
        events_->on_received(*size);
    }

    void deliver_disconnect() {
        disconnect_is_due_ = false;
        ++events_delivered_;
        events_->on_disconnected();
    }

    Fabric& fabric_;
    const Side side_;
    Port* peer_ = nullptr;
    Events* events_ = nullptr;
    boost::circular_buffer<Posted> sends_;
    boost::circular_buffer<rdma::LocalMemory> receives_;
    boost::circular_buffer<SendCompletion> send_completions_;
    boost::circular_buffer<Result<std::size_t, Failure>> receive_completions_;
    std::size_t send_slots_ = 0;
    std::size_t unreported_slots_ = 0;
    std::optional<std::vector<std::byte>> accepted_with_;
    Counts peer_counts_;
    Counts unseen_counts_;
    std::uint64_t events_delivered_ = 0;
    bool is_busy_ = false;
    bool failed_ = false;
    bool deaf_ = false;
    bool disconnect_is_due_ = false;
};

std::pair<std::unique_ptr<Fabric::End>, std::unique_ptr<Fabric::End>> Fabric::connect(const Side& first,
                                                                                      const Side& second) {
    auto one = std::make_unique<Port>(*this, first);
    auto other = std::make_unique<Port>(*this, second);
    one->join(*other);
    return {std::move(one), std::move(other)};
}

bool Fabric::step() {
    while (!busy_.empty()) {
        const std::size_t index = random_() % busy_.size();
        if (busy_[index]->act()) return true;
        busy_[index] = busy_.back();
        busy_.pop_back();
    }
    return false;
}

}  // namespace sluice::test
