# Thirty data servers, a client that is short of memory, and a second client that forces recalls.
# The first argument is the number of seconds for which the load runs; scripts/cluster-soak gives a long one.
source "$LAB/lib.sh"
source "$LAB/lib/cluster.sh"

readonly load_seconds=${1:-10} data_servers=30 files=3 file_mib=16 memory_mib=24
writer=/mnt/writer
rival=/mnt/rival
cgroup=/lab/cgroup/writer

limit_memory() {
    mkdir -p "${cgroup%/*}"
    mount -t cgroup2 none "${cgroup%/*}"
    echo +memory >"${cgroup%/*}/cgroup.subtree_control"
    mkdir $cgroup
    # Above this the kernel reclaims, and so writes back, in the writer's own time. It kills nothing.
    echo $((memory_mib + 24))M >$cgroup/memory.high
}

# Whole rounds of writing and verifying, each with other bytes.
write_and_verify() {
    local deadline=$((SECONDS + load_seconds)) round=0
    echo $BASHPID >$cgroup/cgroup.procs
    while ((round++ == 0 || SECONDS < deadline)); do
        fio --name=load --directory=$writer --thread --numjobs=$files --size=${file_mib}m --rw=randwrite --bs=128k \
            --randseed=$round --fallocate=none --create_on_open=1 --verify=crc32c --verify_fatal=1 \
            --verify_state_save=0 --output="$LAB_OUT/fio.log"
    done
}

# A change of mode recalls every other client's layout.
force_recalls() {
    local mode file
    while kill -0 "$1" 2>/dev/null; do
        for mode in 664 644; do
            for file in "$rival"/load.*; do [[ ! -e $file ]] || chmod $mode "$file"; done
            sleep 0.5
        done
    done
}

load_runs_clean() {
    trace_start nfs4:nfs4_cb_layoutrecall_file rpcrdma:xprtrdma_disconnect \
        nfs4:pnfs_mds_fallback_{pg_init_read,pg_init_write,read_done,write_done}
    write_and_verify &
    local load=$!
    force_recalls $load
    wait $load
    local recalls pressure
    recalls=$(trace_count nfs4_cb_layoutrecall_file)
    pressure=$(awk '$1 == "high" { print $2 }' $cgroup/memory.events)
    echo "  $recalls recalls, $(pnfs_writes $writer) writes, $(pnfs_reads $writer) reads, $pressure reclaims"
    # Should I/O have gone through the metadata server, this says which way.
    trace_save load
    expect "recalls" "$recalls" -ge 5
    expect "pNFS reads" "$(pnfs_reads $writer)" -ge 1
    expect "times over the memory limit" "$pressure" -ge 1
    expect "disconnects" "$(trace_count xprtrdma_disconnect)" -eq 0
    expect "connects to the metadata server" "$(mount_connects $writer)" -eq 1
    expect "bytes through the metadata server" "$(bytes_through_mds)" -eq 0
    expect "hung tasks" "$(dmesg | grep -c 'blocked for more than' || true)" -eq 0
    expect_no_rnr
}

every_server_took_part() {
    local index memory_kib largest_kib=0
    for ((index = 1; index <= data_servers; index++)); do
        expect "objects of ds$index" "$(find "$servers/ds$index/store/objects" -type f -size +0 | wc -l)" -eq $files
        expect "RDMA connections to ds$index" "$(connection_count "ds$index" rdma)" -ge 1
        memory_kib=$(awk '$1 == "VmRSS:" { print $2 }' "/proc/$(daemon_pid "ds$index")/status")
        ((memory_kib < largest_kib)) || largest_kib=$memory_kib
    done
    echo "  the largest data server holds $largest_kib KiB"
}

echo 30 >/proc/sys/kernel/hung_task_timeout_secs
limit_memory
configure_cluster striped $data_servers
start_cluster --export.data.stripe_unit=256K
mount_nfs $writer rdma
mount_nfs $rival rdma vers=4.1
check "30 data servers: buffered fio verifies under memory pressure and recalls, with no RNR or reconnect" load_runs_clean
check "30 data servers: each holds data that came over RDMA" every_server_took_part
