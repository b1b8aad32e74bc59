# Fabric settings take effect on the passive side, and the doctor tells a lossy link from a clean one.
# Guest 1 serves and guest 2 mounts.
# guests: 2
source "$LAB/lib.sh"

capture=$LAB_DISK/capture.pcap

# packets FILTER: how many of the server's connected RoCEv2 packets match. The kernel's connection manager sends
# datagrams of its own, whose opcodes start at 0x60.
packets() {
    tcpdump -Z root -nr "$capture" "udp dst port 4791 and udp[8] < 0x60 and $1" 2>/dev/null | wc -l
}

packets_carry_the_dscp() {
    expect "packets with traffic class 96" "$(packets 'ip[1] & 0xfc == 96')" -ge 500
    expect "packets with another class" "$(packets 'ip[1] & 0xfc != 96')" -eq 0
}

queue_pair_has_the_settings() {
    local found
    found=$(ctl mds --json connections | jq -c '.[].queue_pair | [.ack_timeout_exponent, .dscp, .rnr_retry]')
    expect "ACK timeout exponent, DSCP and RNR retries" "$found" = "[18,24,3]"
}

write_file() { dd if="$LAB_DISK/original" of=/mnt/file bs=256k oflag=direct status=none; }

read_file() {
    dd if=/mnt/file of="$LAB_DISK/returned" bs=256k iflag=direct status=none
    cmp "$LAB_DISK/original" "$LAB_DISK/returned"
}

# transfer NAME: reads for as long as the doctor watches, because a gap in the server's RDMA Writes draws a NAK while
# soft-RoCE counts a gap in the answers to its RDMA Reads only as a retransmission. Then writes anew.
transfer() {
    meet "$1"
    until [[ -e $LAB_OUT/doctor-$1.json ]]; do read_file; done
    write_file
    read_file
    expect connects "$(mount_connects /mnt)" -eq 1
}

# examine NAME
examine() {
    meet "$1"
    ctl mds --json doctor --interval 5 >"$LAB_DISK/report" || true # its status is its verdict
    cp "$LAB_DISK/report" "$LAB_OUT/doctor-$1.json"
    meet "$1-over"
}

doctor_finds_nothing() { expect verdict "$(jq .healthy "$LAB_OUT/doctor-clean.json")" = true; }
doctor_names_loss() {
    expect verdict "$(jq -c '[.healthy, any(.findings[]; .kind == "loss")]' "$LAB_OUT/doctor-lossy.json")" = "[false,true]"
}

lose_packets() { tc qdisc add dev eth0 root netem loss 1%; }

if ((LAB_HOST == 1)); then
    serve none 0 --rdma.dscp=24 --rdma.ack_timeout_ms=1074 --rdma.rnr_retry=3
    meet serving
    meet mounted
    check "the queue pair has the configured timeout, DSCP and RNR retries" queue_pair_has_the_settings
    examine clean
    check "on a clean link the doctor reports nothing wrong" doctor_finds_nothing
    lose_packets
    examine lossy
    check "under 1% loss the doctor names the loss" doctor_names_loss
    meet unmounted
    tear_down
else
    head -c 3M /dev/urandom >"$LAB_DISK/original"
    tcpdump -Z root -i eth0 -c 2000 -s 64 -B 16384 --immediate-mode -w "$capture" "src $LAB_PEER" 2>"$LAB_OUT/tcpdump.log" &
    tcpdump=$!
    wait_until 30 grep -qs listening "$LAB_OUT/tcpdump.log"
    meet serving
    mount_nfs /mnt rdma "" "$LAB_PEER:/data"
    write_file
    meet mounted
    check "data crosses a clean link" transfer clean
    kill $tcpdump 2>/dev/null || true
    wait $tcpdump
    check "the server's packets carry the configured DSCP" packets_carry_the_dscp
    meet clean-over
    lose_packets
    check "data is intact under 1% loss in both directions" transfer lossy
    meet lossy-over
    unmount_all
    meet unmounted
fi
