# kill -9 of a data server, of the metadata server and of both, while a client writes and truncates and the cluster
# drains or repairs.
# seconds: 1200
source "$LAB/lib.sh"
source "$LAB/lib/cluster.sh"

original=$LAB_DISK/original
cut=$LAB_DISK/cut
stop=$LAB_DISK/stop
readonly block=256k bulk_files=6

# Appends blocks, each acknowledged by fsync.
keep_writing() {
    local count=0
    exec 7>/mnt/log
    until [[ -e $stop ]]; do
        dd if="$original" bs=$block skip=$((count++ % 12)) count=1 status=none | tee -a "$LAB_DISK/log" >&7
        sync /mnt/log
    done
}

# The bytes that a truncate dropped must read as zeros when the file grows again.
keep_truncating() {
    until [[ -e $stop ]]; do
        dd if="$original" of=/mnt/cut bs=1M conv=fsync,notrunc status=none
        truncate -s 100001 /mnt/cut
        truncate -r "$original" /mnt/cut
        expect_same "$cut" /mnt/cut
    done
}

log_has_grown() {
    (($(stat -c %s "$LAB_DISK/log") > $1))
}

# crash_during OPERATOR COUNT DAEMON...: kills them while ds1's number of objects shows that the work is not done, and
# waits for the writer to go on.
crash_during() {
    local name objects
    sleep 0.3
    for name in "${@:3}"; do kill -STOP "$(daemon_pid "$name")"; done
    objects=$(object_count ds1)
    for name in "${@:3}"; do kill_daemon "$name"; done
    for name in "${@:3}"; do start_daemon "$name"; done
    expect "objects on ds1 at the crash" "$objects" "$1" "$2"
    wait_until 120 log_has_grown $(($(stat -c %s "$LAB_DISK/log") + 256 * 1024))
}

# under_load COMMAND...
under_load() {
    local writer truncater
    rm -f "$stop"
    trap ': >"$stop"' EXIT
    : >"$LAB_DISK/log"
    keep_writing &
    writer=$!
    keep_truncating &
    truncater=$!
    wait_until 30 log_has_grown 0
    "$@"
    : >"$stop"
    wait $writer
    wait $truncater
    expect_same "$LAB_DISK/log" /mnt/log
}

write_bulk() {
    local index
    for ((index = 0; index < bulk_files; index++)); do cp "$original" "/mnt/bulk$index"; done
}

expect_bulk() {
    local index
    for ((index = 0; index < bulk_files; index++)); do expect_same "$original" "/mnt/bulk$index"; done
}

# drain_through_crash DAEMON...
drain_through_crash() {
    ctl mds drain ds1 >/dev/null
    crash_during -gt 0 "$@"
    wait_until 120 data_server_shows ds1 '.drain == "drained"'
}

drain_survives() {
    write_bulk
    under_load drain_through_crash "$@"
    expect "objects left on ds1" "$(object_count ds1)" -eq 0
    stop_daemon ds1
    expect_bulk
    start_daemon ds1
    ctl mds undrain ds1 >/dev/null
    rm /mnt/*
}

repair_through_crash() {
    start_daemon ds1
    crash_during -le $((bulk_files + 1)) "$@"
}

repair_survives() {
    local file
    wait_until 60 nothing_is_orphaned
    stop_daemon ds1
    write_bulk
    under_load repair_through_crash "$@"
    wait_until 120 cluster_is_whole
    for file in log cut bulk0 bulk$((bulk_files - 1)); do wait_until 30 has_equal_mirrors $file; done
    # A fresh mount has no session with ds2, which Linux would spend two minutes trying to end.
    unmount_all
    stop_daemon ds2
    mount_nfs /mnt rdma
    expect_bulk
    expect_same "$LAB_DISK/log" /mnt/log
    start_daemon ds2
    rm /mnt/*
}

has_equal_mirrors() {
    (expect_equal_mirrors "$1") &>/dev/null
}

nothing_is_orphaned() {
    [[ -z $(find "$servers"/ds*/store/objects -type f) ]]
}

# crash_round LAYOUT DATA_SERVERS WORK VICTIM
crash_round() {
    local victims
    serve "$1" "$2"
    mount_nfs /mnt rdma
    for victims in "$4" mds "$4 mds"; do
        # shellcheck disable=SC2086
        check "$1: writes, truncates and a $3 survive kill -9 of ${victims/ / and }" "$3_survives" $victims
    done
    check "$1: no object outlives its file" wait_until 30 nothing_is_orphaned
    tear_down
}

striped_round() { crash_round striped 3 drain ds2; }
mirrored_round() { crash_round mirrored 2 repair ds1; }

head -c 3200001 /dev/urandom >"$original"
head -c 100001 "$original" >"$cut"
truncate -r "$original" "$cut"
run_rounds striped mirrored
