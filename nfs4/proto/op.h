#pragma once

#include <cstdint>
#include <string_view>

namespace sluice::nfs4 {

inline constexpr std::uint32_t rpc_program = 100003;
inline constexpr std::uint32_t rpc_version = 4;
inline constexpr std::uint32_t compound_procedure = 1;

enum class Op : std::uint32_t {
    access = 3,
    close = 4,
    commit = 5,
    create = 6,
    delegpurge = 7,
    delegreturn = 8,
    getattr = 9,
    getfh = 10,
    link = 11,
    lock = 12,
    lockt = 13,
    locku = 14,
    lookup = 15,
    lookupp = 16,
    nverify = 17,
    open = 18,
    openattr = 19,
    open_confirm = 20,
    open_downgrade = 21,
    putfh = 22,
    putpubfh = 23,
    putrootfh = 24,
    read = 25,
    readdir = 26,
    readlink = 27,
    remove = 28,
    rename = 29,
    renew = 30,
    restorefh = 31,
    savefh = 32,
    secinfo = 33,
    setattr = 34,
    setclientid = 35,
    setclientid_confirm = 36,
    verify = 37,
    write = 38,
    release_lockowner = 39,
    backchannel_ctl = 40,
    bind_conn_to_session = 41,
    exchange_id = 42,
    create_session = 43,
    destroy_session = 44,
    free_stateid = 45,
    get_dir_delegation = 46,
    getdeviceinfo = 47,
    getdevicelist = 48,
    layoutcommit = 49,
    layoutget = 50,
    layoutreturn = 51,
    secinfo_no_name = 52,
    sequence = 53,
    set_ssv = 54,
    test_stateid = 55,
    want_delegation = 56,
    destroy_clientid = 57,
    reclaim_complete = 58,
    allocate = 59,
    copy = 60,
    copy_notify = 61,
    deallocate = 62,
    io_advise = 63,
    layouterror = 64,
    layoutstats = 65,
    offload_cancel = 66,
    offload_status = 67,
    read_plus = 68,
    seek = 69,
    write_same = 70,
    clone = 71,
    getxattr = 72,
    setxattr = 73,
    listxattrs = 74,
    removexattr = 75,
    illegal = 10044,
};

/// The RFC's name, such as "READ".
[[nodiscard]] std::string_view name_of(Op op);

}  // namespace sluice::nfs4
