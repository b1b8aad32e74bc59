# Every RPC-over-RDMA message form with the Linux client, bad peers beside it, and a device that comes and goes.
source "$LAB/lib.sh"

# The client's own counts, from the xprt line of its statistics.
read_segments() { mount_stat /mnt xprt 12; }
write_segments() { mount_stat /mnt xprt 13; }
reply_segments() { mount_stat /mnt xprt 14; }
bad_replies() { mount_stat /mnt xprt 21; }
position_zero_calls() { mount_stat /mnt xprt 22; }

# grows COUNTER AT_LEAST COMMAND...
grows() {
    local before
    before=$($1)
    "${@:3}"
    expect "growth of $1" $(($($1) - before)) -ge "$2"
}

copy_direct() { dd "if=$1" "of=$2" "bs=$3" "$4=direct" status=none; }

data_crosses_at_odd_sizes() {
    local size
    for size in 1 3501 4095 4096 131073 1048573; do
        head -c $size "$LAB_DISK/random" >"$LAB_DISK/sent"
        copy_direct "$LAB_DISK/sent" /mnt/direct $size oflag
        cmp "$LAB_DISK/sent" "$export_dir/direct"
        copy_direct /mnt/direct "$LAB_DISK/returned" $size iflag
        cmp "$LAB_DISK/sent" "$LAB_DISK/returned"
        cp "$LAB_DISK/sent" /mnt/buffered # here a GETATTR follows the chunk inline
        cmp "$LAB_DISK/sent" "$export_dir/buffered"
    done
}

large_io_uses_many_segments() {
    grows read_segments 24 copy_direct "$LAB_DISK/random" /mnt/large 1M oflag
    grows write_segments 24 copy_direct /mnt/large "$LAB_DISK/returned" 1M iflag
    cmp "$LAB_DISK/random" "$LAB_DISK/returned"
}

small_reads_are_invalidated_remotely() {
    trace_start rpcrdma:xprtrdma_mr_reminv
    dd if=/mnt/large of=/dev/null bs=4k count=20 iflag=direct status=none
    expect "remote invalidations" "$(trace_count xprtrdma_mr_reminv)" -ge 20
}

list_folder() { diff <(ls "$export_dir/many") <(ls /mnt/many); }

large_folder_comes_in_reply_chunks() {
    mkdir "$export_dir/many"
    (cd "$export_dir/many" && seq -f 'a-name-that-takes-some-room-%g' 1000 | xargs touch)
    grows reply_segments 1 list_folder
}

long_symlink_crosses() {
    local target
    target=$(printf 'x%.0s' {1..4001})
    grows read_segments 1 ln -s "$target" /mnt/link
    expect "stored target" "$(readlink "$export_dir/link")" = "$target"
    ln -s "y$target" "$export_dir/local_link"
    expect "target read back" "$(readlink /mnt/local_link)" = "y$target"
}

get_attribute() { getfattr --absolute-names --only-values -n user.large "$1"; }

large_attribute_goes_at_position_zero() {
    local value
    value=$(head -c 2925 "$LAB_DISK/random" | base64 -w0)x
    touch /mnt/attributed "$export_dir/local_attributed"
    grows position_zero_calls 1 setfattr -n user.large -v "x$value" /mnt/attributed
    expect "stored value" "$(get_attribute "$export_dir/attributed")" = "x$value"
    setfattr -n user.large -v "y$value" "$export_dir/local_attributed"
    expect "value read back" "$(get_attribute /mnt/local_attributed)" = "y$value"
}

round_trip() {
    copy_direct "$LAB_DISK/random" /mnt/trip 1M oflag
    copy_direct /mnt/trip "$LAB_DISK/returned" 1M iflag
    cmp "$LAB_DISK/random" "$LAB_DISK/returned"
}

queue_pairs() { rdma resource show qp | grep -c ' type RC ' || true; }
has_queue_pairs() { (($(queue_pairs) == $1)); }
descriptors() { find "/proc/$(daemon_pid mds)/fd" -lname '*infiniband*' | wc -l; }

logged() { grep -c "$1" "$LAB_OUT/mds.log" || true; }
has_logged() { (($(logged "$1") >= $2)); }

bad_peers_lose_only_their_own_connections() {
    local open_before peer
    open_before=$(descriptors)
    bad_rdma_peer "$LAB_ADDR" 100 &
    peer=$!
    while kill -0 $peer 2>/dev/null; do round_trip; done
    wait $peer
    wait_until 10 has_queue_pairs 2 # both ends of the mount
    expect "RDMA descriptors" "$(descriptors)" -eq "$open_before"
    expect "logged bad keys" "$(logged "$LAB_ADDR:[0-9]*: remote access error.* 1 granted, 1 in use")" -eq 2
    expect "logged oversized Sends" "$(logged "more than the agreed inline size")" -eq 1
    expect "logged failures" "$(logged "closing the RDMA connection")" -eq 3
}

mount_was_undisturbed() {
    expect connects "$(mount_connects /mnt)" -eq 1
    expect "bad replies" "$(bad_replies)" -eq 0
    expect_no_rnr
}

ipv6_carries_data() {
    mount_nfs /mnt rdma6
    round_trip
    [[ $(ctl mds --json connections) == *"[$LAB_ADDR6]"* ]] || fail "no connection from $LAB_ADDR6"
    unmount_all
}

second_device_is_served() {
    ip link add eth1 up type dummy
    ip address add 192.0.2.129/25 dev eth1
    rdma link add rxe1 type rxe netdev eth1
    mount_nfs /mnt rdma
    mount_nfs /media rdma vers=4.1 192.0.2.129:/data
    round_trip
    cmp "$LAB_DISK/random" /media/trip
    expect devices "$(ctl mds --json connections | jq -c 'map(.queue_pair.device) | unique')" = '["rxe0","rxe1"]'
    umount /media
    timeout 20 ip link delete eth1
    round_trip
    expect "connects on the first device" "$(mount_connects /mnt)" -eq 1
    unmount_all
}

remove_device() { timeout 20 rdma link delete rxe0; }
add_device() { rdma link add rxe0 type rxe netdev eth0; }

mount_survives_the_device() {
    mount_nfs /mnt rdma
    round_trip
    remove_device
    add_device
    round_trip
    expect connects "$(mount_connects /mnt)" -ge 2
    unmount_all
}

# listens_once_the_device_is_back NTH_TIME
listens_once_the_device_is_back() {
    add_device
    wait_until 10 has_logged "listening for RDMA" "$1"
    mount_nfs /mnt rdma
    round_trip
    unmount_all
}

explicit_address_returns_with_its_device() {
    start_daemon mds "--rdma.listen=$LAB_ADDR:20049"
    remove_device
    listens_once_the_device_is_back 1
    stop_daemon mds
}

start_alone() { timeout 20 "${@:2}" sluiced --config "$servers/mds/sluice.conf" "$1"; }

missing_device_stops_start_up_or_is_waited_for() {
    remove_device
    expect_error "rdma link add" start_alone "--rdma.listen=$LAB_ADDR:20049"
    start_daemon mds --rdma.listen=auto
    listens_once_the_device_is_back 2
    stop_daemon mds
}

obstacles_come_with_remedies() {
    expect_error "no RDMA device has this address" start_alone --rdma.listen=127.0.0.1:20049
    expect_error LimitMEMLOCK start_alone --rdma.listen=auto prlimit --memlock=65536 setpriv --bounding-set -ipc_lock
    configure_daemon other 1 <<<$'[export.other]\n'"path = $export_dir"
    start_daemon other --rdma.listen='*:20049'
    expect_error "the port is in use" start_alone --rdma.listen=auto
    stop_daemon other
}

head -c 3M /dev/urandom >"$LAB_DISK/random"
serve none 0 --server.reactors=2
mount_nfs /mnt rdma
check "data crosses inline and in chunks at odd sizes" data_crosses_at_odd_sizes
check "1 MiB reads and writes use chunks of many segments" large_io_uses_many_segments
check "replies invalidate the client's keys" small_reads_are_invalidated_remotely
check "a large folder comes in Reply chunks" large_folder_comes_in_reply_chunks
check "a long symlink goes in a Read chunk with inline bytes after it" long_symlink_crosses
check "a large extended attribute goes at position zero" large_attribute_goes_at_position_zero
check "malformed messages cost only their own connection" bad_peers_lose_only_their_own_connections
check "the mount saw no reconnect, bad reply or RNR" mount_was_undisturbed
unmount_all
check "RDMA over IPv6 carries data" ipv6_carries_data
check "a second device is served, and its removal leaves the first alone" second_device_is_served
check "a mount reconnects after the device is removed and added again" mount_survives_the_device
stop_daemon mds
check "an explicit address is served again when its device returns" explicit_address_returns_with_its_device
check "a missing device stops start-up, or with listen = auto is waited for" missing_device_stops_start_up_or_is_waited_for
check "a wrong address, a low memlock limit and a busy port name their remedies" obstacles_come_with_remedies
tear_down
