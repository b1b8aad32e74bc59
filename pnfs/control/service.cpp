#include "pnfs/control/service.h"

#include "pnfs/control/envelope.h"

namespace sluice::pnfs::control {
namespace {

constexpr unsigned heartbeat_threads = 2;
constexpr unsigned object_threads = 16;
constexpr unsigned admission_threads = 16;

}  // namespace

Service::Service() : lanes_{WorkerPool(heartbeat_threads), WorkerPool(object_threads), WorkerPool(admission_threads)} {}

rpc::Outcome Service::serve(rpc::Call& call, Blocking /*blocking*/) {
    if (take_answered(call)) return rpc::Outcome::replied;
    const std::uint32_t procedure = call.header.procedure;
    if (procedure >= routes_.size() || !routes_.at(procedure).run) return rpc::Outcome::no_such_procedure;

    const ClusterKey* key = key_.load();
    auto arguments = key == nullptr ? std::nullopt : unseal(call.arguments.read<Bytes>(), key->calls);
    if (!arguments || arguments->read<std::uint32_t>() != procedure) return rpc::Outcome::credential_too_weak;
    {
        const std::lock_guard lock(mutex_);
        if (stopped_) return rpc::Outcome::no_such_procedure;
        ++running_;
    }
    const Route& route = routes_.at(procedure);
    lanes_.at(static_cast<std::size_t>(route.lane)).submit([this, &call, &route, rest = *arguments] {
        answer(call, route, rest);
    });
    return rpc::Outcome::parked;
}

void Service::answer(rpc::Call& call, const Route& route, xdr::Decoder arguments) {
    call.reply.opaque([&] {
        seal(call.reply, key_.load()->replies, [&] {
            call.reply(arguments.read<std::uint64_t>());
            route.run(arguments, call.connection->peer(), call.reply);
        });
    });
    const std::lock_guard lock(mutex_);
    answered_.insert(&call);
    call.resume();
    if (--running_ == 0) idle_.notify_all();
}

bool Service::take_answered(const rpc::Call& call) {
    const std::lock_guard lock(mutex_);
    return answered_.erase(&call) != 0;
}

void Service::stop() {
    std::unique_lock lock(mutex_);
    stopped_ = true;
    idle_.wait(lock, [this] { return running_ == 0; });
}

}  // namespace sluice::pnfs::control
