#pragma once

#include "nfs4/ops/compound.h"
#include "nfs4/proto/io.h"
#include "nfs4/proto/layout.h"
#include "nfs4/proto/names.h"
#include "nfs4/proto/open.h"
#include "nfs4/proto/session.h"

/// One handler an operation, grouped by the file that holds it. A handler that fails with would_block or must_wait is
/// run again from its start, so it changes nothing before those.
namespace sluice::nfs4::ops {

/// The handler has written its result into the reply, to save a copy.
using Streamed = NfsResult<>;

// session_ops.cpp
NfsResult<ExchangeIdResult> handle(Compound& compound, const ExchangeId& request);
NfsResult<CreateSessionResult> handle(Compound& compound, const CreateSession& request);
NfsResult<SequenceResult> handle(Compound& compound, const Sequence& request);
NfsResult<BindConnToSession> handle(Compound& compound, const BindConnToSession& request);
NfsResult<> handle(Compound& compound, const BackchannelCtl& request);
NfsResult<> handle(Compound& compound, const DestroySession& request);
NfsResult<> handle(Compound& compound, const DestroyClientId& request);
NfsResult<> handle(Compound& compound, const ReclaimComplete& request);
NfsResult<> handle(Compound& compound, const SetSsv& request);

// handle_ops.cpp
NfsResult<> handle(Compound& compound, const PutFh& request);
NfsResult<> handle(Compound& compound, const PutRootFh& request);
NfsResult<> handle(Compound& compound, const PutPubFh& request);
NfsResult<Bytes> handle(Compound& compound, const GetFh& request);
NfsResult<> handle(Compound& compound, const SaveFh& request);
NfsResult<> handle(Compound& compound, const RestoreFh& request);
NfsResult<> handle(Compound& compound, const Lookup& request);
NfsResult<> handle(Compound& compound, const LookupParent& request);
NfsResult<Flavors> handle(Compound& compound, const Secinfo& request);
NfsResult<Flavors> handle(Compound& compound, const SecinfoNoName& request);

// attribute_ops.cpp
NfsResult<AccessResult> handle(Compound& compound, const Access& request);
Streamed handle(Compound& compound, const GetAttr& request);
NfsResult<Bitmap> handle(Compound& compound, const SetAttr& request);
NfsResult<> handle(Compound& compound, const Verify& request);
NfsResult<> handle(Compound& compound, const NVerify& request);

// name_ops.cpp
NfsResult<CreateResult> handle(Compound& compound, const Create& request);
NfsResult<ChangeInfo> handle(Compound& compound, const Link& request);
NfsResult<ChangeInfo> handle(Compound& compound, const Remove& request);
NfsResult<RenameResult> handle(Compound& compound, const Rename& request);
Streamed handle(Compound& compound, const ReadLink& request);

// readdir_op.cpp
Streamed handle(Compound& compound, const ReadDir& request);

// open_op.cpp
NfsResult<OpenResult> handle(Compound& compound, const Open& request);

// stateid_ops.cpp
NfsResult<Stateid> handle(Compound& compound, const OpenDowngrade& request);
NfsResult<Stateid> handle(Compound& compound, const Close& request);
NfsResult<> handle(Compound& compound, const DelegReturn& request);
NfsResult<std::vector<Status>> handle(Compound& compound, const TestStateid& request);
NfsResult<> handle(Compound& compound, const FreeStateid& request);

// lock_ops.cpp
NfsResult<Stateid> handle(Compound& compound, const Lock& request);
NfsResult<> handle(Compound& compound, const LockTest& request);
NfsResult<Stateid> handle(Compound& compound, const Unlock& request);

// io_ops.cpp
Streamed handle(Compound& compound, const Read& request);
Streamed handle(Compound& compound, const ReadPlus& request);
NfsResult<WriteResult> handle(Compound& compound, const Write& request);
NfsResult<Verifier> handle(Compound& compound, const Commit& request);

// space_ops.cpp
NfsResult<SeekResult> handle(Compound& compound, const Seek& request);
NfsResult<> handle(Compound& compound, const Allocate& request);
NfsResult<> handle(Compound& compound, const Deallocate& request);
NfsResult<Bitmap> handle(Compound& compound, const IoAdvise& request);

// copy_ops.cpp
NfsResult<CopyResult> handle(Compound& compound, const Copy& request);
NfsResult<> handle(Compound& compound, const Clone& request);
NfsResult<OffloadStatusResult> handle(Compound& compound, const OffloadStatus& request);
NfsResult<> handle(Compound& compound, const OffloadCancel& request);

// xattr_ops.cpp
Streamed handle(Compound& compound, const GetXattr& request);
NfsResult<ChangeInfo> handle(Compound& compound, const SetXattr& request);
NfsResult<ListXattrsResult> handle(Compound& compound, const ListXattrs& request);
NfsResult<ChangeInfo> handle(Compound& compound, const RemoveXattr& request);

// layout_ops.cpp
Streamed handle(Compound& compound, const LayoutGet& request);
NfsResult<std::optional<std::uint64_t>> handle(Compound& compound, const LayoutCommit& request);
NfsResult<std::optional<Stateid>> handle(Compound& compound, const LayoutReturn& request);
Streamed handle(Compound& compound, const GetDeviceInfo& request);
NfsResult<> handle(Compound& compound, const LayoutError& request);
NfsResult<> handle(Compound& compound, const LayoutStats& request);

}  // namespace sluice::nfs4::ops
