# Clients carry on across a restart of the server, whether it stopped cleanly or was killed.
source "$LAB/lib.sh"

original=$LAB_DISK/original
holder=/mnt/holder
rival=/mnt/rival
readonly nfs4err_grace=-10013

# The lease is 90 s, so a grace period that ran its full length would show in every check here.
restart_needs_no_grace() {
    stop_daemon mds
    start_daemon mds
    mount_nfs $holder rdma
    trace_start nfs4:nfs4_open_file
    echo new >$holder/new
    expect "opens" "$(trace_count nfs4_open_file)" -ge 1
    expect "opens put off by grace" "$(trace_count nfs4_open_file "error=$nfs4err_grace")" -eq 0
}

handles_survive() {
    mkdir $holder/folder
    cp "$original" $holder/folder/file
    cd $holder/folder || return
    exec 7<file
    drop_caches
    stop_daemon mds
    mv "$export_dir/folder" "$export_dir/moved"
    mv "$export_dir/moved/file" "$export_dir/renamed"
    start_daemon mds
    cmp "$original" - <&7
    touch later
    test -e "$export_dir/moved/later"
}

reclaims_completed() {
    (($(trace_count nfs4_reclaim_complete "error=0") >= $1))
}

lock_is_refused() {
    local status=0
    flock --nonblock --conflict-exit-code 9 $rival/locked true || status=$?
    expect "the status of the rival's flock" $status -eq 9
}

# state_survives_kill DAEMON...
state_survives_kill() {
    local name
    mount_nfs $rival rdma vers=4.1
    exec 7>$holder/locked
    flock 7
    lock_is_refused
    # Any close flushes, even a child's, so one process keeps the dirty file to itself until its input ends.
    mkfifo "$servers/feed"
    dd of=$holder/dirty bs=64k status=none <"$servers/feed" &
    local writer=$!
    exec 8>"$servers/feed"
    head -c 2000000 "$original" >&8

    trace_start nfs4:nfs4_{reclaim_complete,open_reclaim,open_file,state_lock_reclaim}
    for name; do kill_daemon "$name"; done
    for name; do start_daemon "$name"; done
    stat -f $holder $rival >/dev/null
    wait_until 60 reclaims_completed 2
    local reclaimed
    reclaimed=$(milliseconds)
    echo new >$rival/after
    echo "  a new file took $(($(milliseconds) - reclaimed)) ms after the last reclaim was seen"
    expect "opens put off after the last reclaim" "$(trace_count nfs4_open_file "error=$nfs4err_grace")" -eq 0
    expect "opens reclaimed" "$(trace_count nfs4_open_reclaim error=0)" -ge 2
    expect "locks reclaimed" "$(trace_count nfs4_state_lock_reclaim)" -ge 1

    lock_is_refused
    tail -c +2000001 "$original" >&8
    exec 8>&-
    wait $writer
    cmp "$original" $rival/dirty
    echo "still mine" >&7
    flock --unlock 7
    expect "the locked file" "$(flock --nonblock $rival/locked cat $rival/locked)" = "still mine"
}

plain_round() {
    serve none
    mount_nfs $holder rdma
    echo old >$holder/old
    unmount_all
    check "a restart without clients has no grace period" restart_needs_no_grace
    mountpoint -q $holder || mount_nfs $holder rdma
    check "handles survive a restart and a local rename" handles_survive
    check "plain: a lock and a dirty file survive kill -9, and grace ends with the last reclaim" state_survives_kill mds
    tear_down
}

striped_round() {
    serve striped 2
    mount_nfs $holder rdma
    check "striped: a lock and a dirty file survive kill -9 of every server" state_survives_kill ds1 ds2 mds
    tear_down
}

head -c 3500001 /dev/urandom >"$original"
run_rounds plain striped
