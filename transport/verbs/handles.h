#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <memory>

#include "base/result.h"

/// Owners for rdma-core's objects.
namespace sluice::verbs {

template <auto destroy>
struct Destroyer {
    void operator()(auto* object) const { destroy(object); }
};

using EventChannel = std::unique_ptr<rdma_event_channel, Destroyer<rdma_destroy_event_channel>>;
using CmId = std::unique_ptr<rdma_cm_id, Destroyer<rdma_destroy_id>>;
using DeviceList = std::unique_ptr<ibv_device*, Destroyer<ibv_free_device_list>>;
using Context = std::unique_ptr<ibv_context, Destroyer<ibv_close_device>>;
using ProtectionDomain = std::unique_ptr<ibv_pd, Destroyer<ibv_dealloc_pd>>;
using MemoryRegion = std::unique_ptr<ibv_mr, Destroyer<ibv_dereg_mr>>;
using CompletionChannel = std::unique_ptr<ibv_comp_channel, Destroyer<ibv_destroy_comp_channel>>;
using Cq = std::unique_ptr<ibv_cq, Destroyer<ibv_destroy_cq>>;
using Qp = std::unique_ptr<ibv_qp, Destroyer<ibv_destroy_qp>>;

/// Takes what a function returned that sets errno when it gives null.
template <class Handle>
[[nodiscard]] Result<Handle> own(typename Handle::pointer object) {
    if (object == nullptr) return fail_with_errno();
    return Handle(object);
}

/// For libibverbs, which returns the error.
[[nodiscard]] inline Result<> check_verb(int error) {
    if (error != 0) return fail(static_cast<std::errc>(error));
    return {};
}

/// For librdmacm and the C library, which set errno.
[[nodiscard]] inline Result<> check_call(int status) {
    if (status != 0) return fail_with_errno();
    return {};
}

}  // namespace sluice::verbs
