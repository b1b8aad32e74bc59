#include "transport/verbs/queue_pair.h"

#include "transport/rdma/send_queue.h"

namespace sluice::verbs {
namespace {

/// Enough for most replies without data. Devices cannot be asked for their limit, only tried.
constexpr std::array<std::uint32_t, 3> copied_sizes{256, 64, 0};
/// The traffic class is the DSCP followed by two ECN bits.
constexpr unsigned ecn_bits = 2;
constexpr std::uint8_t ecn_mask = 3;
/// 0.64 ms between RNR retries. The connection manager's choice is 655 ms.
constexpr std::uint8_t rnr_timer_code = 12;
constexpr std::uint8_t most_retries = 7;
constexpr std::size_t receives_per_post = 64;

void keep(ibv_qp_attr& /*attributes*/) {}

ibv_sge element_of(const rdma::LocalMemory& memory) {
    return {reinterpret_cast<std::uintptr_t>(memory.bytes.data()), static_cast<std::uint32_t>(memory.size()),
            memory.key};
}

ibv_wr_opcode opcode_of(rdma::Opcode opcode) {
    switch (opcode) {
        case rdma::Opcode::send: return IBV_WR_SEND;
        case rdma::Opcode::send_with_invalidate: return IBV_WR_SEND_WITH_INV;
        case rdma::Opcode::write: return IBV_WR_RDMA_WRITE;
        case rdma::Opcode::read: break;
    }
    return IBV_WR_RDMA_READ;
}

}  // namespace

Result<std::unique_ptr<QueuePair>> QueuePair::create(CmId id, std::shared_ptr<Completions> completions,
                                                     Completions::Serial serial, rdma::QueueDepths wanted) {
    const auto deepest = static_cast<std::uint32_t>(completions->device().limits().max_qp_wr);
    wanted.receives = std::min({wanted.receives, deepest, completions->entries_per_queue() - wanted.sends});
    TRY_LET(reservation, completions->reserve(serial, wanted.sends + wanted.receives));
    auto queue_pair = std::make_unique<QueuePair>(std::move(id), std::move(completions), reservation);
    TRY(queue_pair->create_qp(wanted));
    return queue_pair;
}

QueuePair::QueuePair(CmId id, std::shared_ptr<Completions> completions, const Completions::Reservation& reservation)
    : completions_(std::move(completions)), reservation_(reservation), id_(std::move(id)) {}

QueuePair::~QueuePair() {
    rdma_disconnect(id_.get());
    qp_.reset();
    completions_->release(reservation_);
}

Result<> QueuePair::create_qp(rdma::QueueDepths depths) {
    const Device& device = completions_->device();
    for (const std::uint32_t copied_bytes : copied_sizes) {
        ibv_qp_init_attr wanted{.send_cq = reservation_.queue,
                                .recv_cq = reservation_.queue,
                                .cap = {depths.sends, depths.receives, 1, 1, copied_bytes},
                                .qp_type = IBV_QPT_RC};
        qp_.reset(ibv_create_qp(device.domain(), &wanted));
        if (!qp_) continue;
        capabilities_ = {depths, wanted.cap.max_inline_data,
                         (device.limits().device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS) != 0};
        return {};
    }
    return fail_with_errno();
}

Result<> QueuePair::move_to(ibv_qp_state state, auto&& edit) {
    ibv_qp_attr attributes{.qp_state = state};
    int mask = 0;
    TRY(check_call(rdma_init_qp_attr(id_.get(), &attributes, &mask)));
    edit(attributes);  // what the mask leaves out, as it does on iWARP, is ignored
    return check_verb(ibv_modify_qp(qp_.get(), &attributes, mask));
}

Result<> QueuePair::prepare_to_accept(const config::Rdma& settings, std::uint8_t read_depth) {
    const Device& device = completions_->device();
    read_depth_ = std::min<int>(read_depth, device.limits().max_qp_init_rd_atom);
    rnr_retry_ = settings.rnr_retry;
    TRY(move_to(IBV_QPS_INIT, [&](ibv_qp_attr& attributes) {
        // Clients never reach into our memory. On iWARP the data of our own Reads arrives as a remote write.
        attributes.qp_access_flags = device.is_iwarp() ? IBV_ACCESS_REMOTE_WRITE : 0;
    }));
    TRY(move_to(IBV_QPS_RTR, [&](ibv_qp_attr& attributes) {
        attributes.max_dest_rd_atomic = 0;
        attributes.min_rnr_timer = rnr_timer_code;
        std::uint8_t& traffic_class = attributes.ah_attr.grh.traffic_class;
        if (settings.dscp) traffic_class = *settings.dscp << ecn_bits | (traffic_class & ecn_mask);
    }));
    return move_to(IBV_QPS_RTS, [&](ibv_qp_attr& attributes) {
        attributes.max_rd_atomic = read_depth_;
        attributes.rnr_retry = settings.rnr_retry;
        attributes.timeout = settings.ack_timeout_exponent.value_or(attributes.timeout);
    });
}

rdma_conn_param QueuePair::parameters(Bytes private_data) const {
    return {.private_data = private_data.data(),
            .private_data_len = static_cast<std::uint8_t>(private_data.size()),
            .initiator_depth = read_depth_,
            .rnr_retry_count = rnr_retry_,  // this one governs the peer's Sends
            .qp_num = qp_->qp_num};
}

Result<> QueuePair::accept(Bytes private_data) {
    rdma_conn_param answer = parameters(private_data);
    return check_call(rdma_accept(id_.get(), &answer));
}

Result<> QueuePair::request(Bytes private_data) {
    TRY(move_to(IBV_QPS_INIT, keep));
    rdma_conn_param asked = parameters(private_data);
    asked.responder_resources = std::min(completions_->device().limits().max_qp_rd_atom, int{UINT8_MAX} - 1);
    asked.retry_count = most_retries;
    return check_call(rdma_connect(id_.get(), &asked));
}

Result<> QueuePair::establish() {
    // The access flags are known only now, so the first state is entered again.
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) TRY(move_to(state, keep));
    return check_call(rdma_establish(id_.get()));
}

rpc::Ledger::QueuePair QueuePair::describe() const {
    rpc::Ledger::QueuePair report{.device = completions_->device().name(), .number = qp_->qp_num};
    ibv_qp_attr actual{};
    ibv_qp_init_attr created{};
    constexpr int mask = IBV_QP_PATH_MTU | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_AV;
    if (ibv_query_qp(qp_.get(), &actual, mask, &created) != 0) return report;
    report.mtu_bytes = 128U << actual.path_mtu;  // IBV_MTU_256 is 1
    report.ack_timeout_exponent = actual.timeout;
    report.retry_count = actual.retry_cnt;
    report.rnr_retry = actual.rnr_retry;
    report.dscp = actual.ah_attr.grh.traffic_class >> ecn_bits;
    return report;
}

Result<> QueuePair::post_receives(std::span<const rdma::LocalMemory> buffers) {
    std::array<ibv_sge, receives_per_post> elements;
    std::array<ibv_recv_wr, receives_per_post> chain;
    while (!buffers.empty()) {
        const std::size_t count = std::min(buffers.size(), chain.size());
        for (std::size_t index = 0; index < count; ++index) {
            elements[index] = element_of(buffers[index]);
            ibv_recv_wr* next = index + 1 < count ? &chain[index + 1] : nullptr;
            chain[index] = {Completions::receive_id(reservation_.serial), next, &elements[index], 1};
        }
        ibv_recv_wr* refused = nullptr;
        TRY(check_verb(ibv_post_recv(qp_.get(), chain.data(), &refused)));
        buffers = buffers.subspan(count);
    }
    return {};
}

Result<> QueuePair::post_sends(std::span<const rdma::WorkRequest> requests) {
    std::array<ibv_sge, rdma::SendQueue::depth> elements;
    std::array<ibv_send_wr, rdma::SendQueue::depth> chain;
    if (requests.size() > chain.size()) return fail(std::errc::no_buffer_space);
    for (std::size_t index = 0; index < requests.size(); ++index) {
        const rdma::WorkRequest& request = requests[index];
        const auto key = static_cast<std::uint32_t>(request.remote_key);
        elements[index] = element_of(request.local);
        ibv_send_wr& link = chain[index] = {};
        link.wr_id = Completions::send_id(reservation_.serial, request.ticket);
        link.next = index + 1 < requests.size() ? &chain[index + 1] : nullptr;
        link.sg_list = &elements[index];
        link.num_sge = request.local.size() > 0 ? 1 : 0;  // to some devices a length of 0 means 2 GiB
        link.opcode = opcode_of(request.opcode);
        link.send_flags = (request.signalled ? IBV_SEND_SIGNALED : 0) | (request.copied ? IBV_SEND_INLINE : 0);
        if (request.opcode == rdma::Opcode::send_with_invalidate) {
            link.invalidate_rkey = key;
        } else {
            link.wr.rdma = {request.remote_offset, key};
        }
    }
    ibv_send_wr* refused = nullptr;
    return check_verb(ibv_post_send(qp_.get(), chain.data(), &refused));
}

}  // namespace sluice::verbs
