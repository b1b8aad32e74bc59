#include "transport/rdma/queue_pair.h"

namespace sluice::rdma {

std::string_view explain(Failure failure) {
    switch (failure) {
        case Failure::receiver_not_ready:
            return "RNR retry counter exceeded: the peer had no Receive posted for our Send, so it keeps fewer "
                   "Receives than its credits promise";
        case Failure::retries_exceeded:
            return "transport retry counter exceeded: the peer acknowledged nothing; it is down, or the fabric loses "
                   "packets (see sluicectl doctor and ack_timeout_ms)";
        case Failure::remote_access:
            return "remote access error: the peer named a chunk with a wrong key or length, or withdrew it early, as "
                   "a client does when a call is interrupted";
        case Failure::remote_invalid_request:
            return "remote invalid request: the peer's Receives are smaller than it announced, or it refused an RDMA "
                   "Read or an invalidation";
        case Failure::remote_operation: return "remote operation error: the peer's device could not use its own memory";
        case Failure::local_length: return "local length error: the peer sent more than the agreed inline size";
        case Failure::local_operation:
            return "local operation error: soft-RoCE says this when the peer sent more than the agreed inline size";
        case Failure::local_protection: return "local protection error: the device refused one of our own buffers";
        case Failure::flushed:
            return "work request flushed: the queue pair failed with no request of ours at fault; the peer sent an "
                   "invalid request or went away, or the device was reset";
        case Failure::other: break;
    }
    return "device error: see the kernel's log";
}

}  // namespace sluice::rdma
