#include "nfs4/ops/operation_table.h"

#include "nfs4/ops/operations.h"

namespace sluice::nfs4::ops {
namespace {

template <class Request>
Status run(Compound& compound) {
    const auto request = compound.call.arguments.read<Request>();
    if (!compound.call.arguments.ok()) return Status::badxdr;
    const auto result = handle(compound, request);
    if (!result) return result.error().status;
    if constexpr (!std::is_void_v<typename decltype(result)::value_type>) compound.reply(*result);
    return Status::ok;
}

using Table = std::array<Operation, Statistics::op_slots>;

template <class... Request>
constexpr void add(Table& table, Operation::Thread thread, bool sessionless = false) {
    ((table[static_cast<std::size_t>(Request::op)] = {run<Request>, thread, sessionless}), ...);
}

// Operations that are not added answer NOTSUPP.
constexpr Table operations = [] {
    using enum Operation::Thread;
    Table table;
    add<BindConnToSession, DestroySession>(table, reactor, true);
    // Brief, so that a mount does not queue behind the calls that wait for a slow disk.
    add<ExchangeId, CreateSession, DestroyClientId>(table, worker_briefly, true);
    add<ReclaimComplete>(table, worker_briefly);

    add<Sequence, BackchannelCtl, SetSsv>(table, reactor);
    add<PutFh, PutRootFh, PutPubFh, GetFh, SaveFh, RestoreFh, Lookup, Secinfo>(table, reactor);
    add<Access, GetAttr, Verify, NVerify, Read, ReadPlus, Write>(table, reactor);
    add<Close, DelegReturn, TestStateid, FreeStateid, Unlock>(table, reactor);
    add<LayoutReturn, LayoutStats, OffloadStatus>(table, reactor);

    add<OpenDowngrade, Lock, LockTest, LayoutGet>(table, worker_briefly);
    add<LookupParent, SecinfoNoName, ReadLink, GetXattr, ListXattrs>(table, worker_briefly);

    add<Open, SetAttr, Create, Link, Remove, Rename, SetXattr, RemoveXattr>(table, worker_to_sync);
    table[static_cast<std::size_t>(Op::open)].may_sync = [](xdr::Decoder arguments) {
        return arguments.read<Open>().create.has_value();
    };
    add<ReadDir>(table, worker);
    add<Commit, Seek, Allocate, Deallocate, IoAdvise, Copy, Clone, OffloadCancel>(table, worker);
    add<LayoutCommit, LayoutError, GetDeviceInfo>(table, worker);
    return table;
}();

}  // namespace

const Operation* find_operation(Op op, std::uint32_t minor_version) {
    const Op last = minor_version == 1 ? Op::reclaim_complete : Op::removexattr;
    return op >= Op::access && op <= last ? &operations[static_cast<std::size_t>(op)] : nullptr;
}

}  // namespace sluice::nfs4::ops
