#pragma once

#include <cstdint>

#include "base/result.h"

namespace sluice::nfs4 {

/// nfsstat4 (RFC 8881 15.1, RFC 7862 11.1, RFC 8276 8.3).
enum class Status : std::uint32_t {
    ok = 0,
    perm = 1,
    noent = 2,
    io = 5,
    nxio = 6,
    access = 13,
    exist = 17,
    xdev = 18,
    notdir = 20,
    isdir = 21,
    inval = 22,
    fbig = 27,
    nospc = 28,
    rofs = 30,
    mlink = 31,
    nametoolong = 63,
    notempty = 66,
    dquot = 69,
    stale = 70,
    badhandle = 10001,
    bad_cookie = 10003,
    notsupp = 10004,
    toosmall = 10005,
    serverfault = 10006,
    badtype = 10007,
    delay = 10008,
    same = 10009,
    denied = 10010,
    expired = 10011,
    locked = 10012,
    grace = 10013,
    fhexpired = 10014,
    share_denied = 10015,
    wrongsec = 10016,
    clid_inuse = 10017,
    resource = 10018,
    moved = 10019,
    nofilehandle = 10020,
    minor_vers_mismatch = 10021,
    stale_clientid = 10022,
    stale_stateid = 10023,
    old_stateid = 10024,
    bad_stateid = 10025,
    bad_seqid = 10026,
    not_same = 10027,
    lock_range = 10028,
    symlink = 10029,
    restorefh = 10030,
    lease_moved = 10031,
    attrnotsupp = 10032,
    no_grace = 10033,
    reclaim_bad = 10034,
    reclaim_conflict = 10035,
    badxdr = 10036,
    locks_held = 10037,
    openmode = 10038,
    badowner = 10039,
    badchar = 10040,
    badname = 10041,
    bad_range = 10042,
    lock_notsupp = 10043,
    op_illegal = 10044,
    deadlock = 10045,
    file_open = 10046,
    admin_revoked = 10047,
    cb_path_down = 10048,
    badiomode = 10049,
    badlayout = 10050,
    bad_session_digest = 10051,
    badsession = 10052,
    badslot = 10053,
    complete_already = 10054,
    conn_not_bound_to_session = 10055,
    deleg_already_wanted = 10056,
    back_chan_busy = 10057,
    layouttrylater = 10058,
    layoutunavailable = 10059,
    nomatching_layout = 10060,
    recallconflict = 10061,
    unknown_layouttype = 10062,
    seq_misordered = 10063,
    sequence_pos = 10064,
    req_too_big = 10065,
    rep_too_big = 10066,
    rep_too_big_to_cache = 10067,
    retry_uncached_rep = 10068,
    unsafe_compound = 10069,
    too_many_ops = 10070,
    op_not_in_session = 10071,
    hash_alg_unsupp = 10072,
    clientid_busy = 10074,
    pnfs_io_hole = 10075,
    seq_false_retry = 10076,
    bad_high_slot = 10077,
    deadsession = 10078,
    encr_alg_unsupp = 10079,
    pnfs_no_layout = 10080,
    not_only_op = 10081,
    wrong_cred = 10082,
    wrong_type = 10083,
    dirdeleg_unavail = 10084,
    reject_deleg = 10085,
    returnconflict = 10086,
    deleg_revoked = 10087,
    partner_notsupp = 10088,
    partner_no_auth = 10089,
    union_notsupp = 10090,
    offload_denied = 10091,
    wrong_lfs = 10092,
    badlabel = 10093,
    offload_no_reqs = 10094,
    noxattr = 10095,
    xattr2big = 10096,

    // Never on the wire: they ask the COMPOUND loop to run the operation again, which has changed nothing so far.
    would_block = 0x80000001,          // on a worker; on one already, it becomes DELAY
    would_block_briefly = 0x80000002,  // on a worker, where a wait is unlikely
    must_wait = 0x80000003,            // once a recall has been answered
};

/// A Status that a failed system call converts to.
struct Error {
    Error(Status value) : status(value) {}
    Error(std::errc code);
    friend bool operator==(const Error&, const Error&) = default;

    Status status;
};

template <class T = void>
using NfsResult = Result<T, Error>;

/// Results with a value convert by themselves.
[[nodiscard]] inline NfsResult<> to_nfs(const Result<>& result) {
    TRY(result);
    return {};
}

}  // namespace sluice::nfs4
