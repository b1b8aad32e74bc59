# A recall storm on the wire between two hosts, as tshark decodes it. Guest 1 serves and captures; guest 2 mounts.
# guests: 2
source "$LAB/lib.sh"
source "$LAB/lib/callbacks.sh"

recalls=500
capture=$LAB_OUT/storm.pcap
messages=$LAB_OUT/messages.tsv

start_capture() {
    tcpdump -Z root -i eth0 -B 65536 --immediate-mode -w /tmp/storm.pcap udp port 4791 2>/tmp/tcpdump.log &
    capturing=$!
    wait_until 30 grep -q listening /tmp/tcpdump.log
}

# One line for each RPC-over-RDMA message: sender, RPC type (0 is a call), XID, credits, callback operations, faults.
decode_capture() {
    kill -INT "$capturing"
    wait "$capturing"
    cp /tmp/storm.pcap "$capture"
    tshark -n -r /tmp/storm.pcap -Y 'rpcordma || _ws.malformed' -T fields -e ip.src -e rpc.msgtyp -e rpcordma.xid \
        -e rpcordma.flow_control -e nfs.cb.operation -e _ws.malformed >"$messages" 2>"$LAB_OUT/tshark.log"
}

capture_is_whole_and_well_formed() {
    grep -q '^0 packets dropped by kernel' /tmp/tcpdump.log
    expect "CB_RECALLs" "$(awk -F'\t' '$2 == "0" && $5 == "11,4"' "$messages" | wc -l)" -ge $recalls
    expect "malformed or undecoded messages" "$(awk -F'\t' '$6 != "" || $2 == ""' "$messages" | wc -l)" -eq 0
}

callbacks_keep_within_both_limits() {
    local beyond peak longest_run unanswered
    read -r beyond peak longest_run unanswered < <(awk -F'\t' -v server="$LAB_ADDR" '
        BEGIN { grant = 1 }
        $1 == server && $2 == 0 && !seen[$3]++ {
            open[$3] = 1
            if (++outstanding > grant) beyond++
            if (outstanding > peak) peak = outstanding
            if (++run > longest_run) longest_run = run
        }
        $1 == server && $2 == 1 { run = 0 }
        $1 != server && $2 == 1 && open[$3] { delete open[$3]; outstanding--; grant = $4 }
        END { print beyond + 0, peak + 0, longest_run + 0, outstanding + 0 }' "$messages")
    report "$(wc -l <"$messages") messages; at most $peak callbacks outstanding, and $longest_run between forward replies"
    expect "callbacks beyond the grant" "$beyond" -eq 0
    expect "most callbacks outstanding" "$peak" -gt 1
    expect "most callbacks between forward replies" "$longest_run" -le 31
    expect "unanswered callbacks" "$unanswered" -eq 0
}

storm_passes() {
    expect delegations "$(held delegations)" -eq $recalls
    break_leases "$export_dir"/storm/*
    wait_until 120 holds_fewer delegations 1
    expect_no_rnr
}

client_is_unharmed() {
    expect "recalls that the client accepted" "$(trace_count nfs4_cb_recall error=0)" -ge $recalls
    expect_unharmed /mnt/holder
}

if ((LAB_HOST == 1)); then
    serve none
    make_files "$export_dir/storm" $recalls
    start_capture
    meet serving
    meet holding
    check "$recalls delegations are recalled across the wire" storm_passes
    meet recalled
    meet checked
    decode_capture
    check "tshark decodes every recall, and finds no malformed message" capture_is_whole_and_well_formed
    check "on the wire, callbacks keep within the grant and the budget" callbacks_keep_within_both_limits
    tear_down
else
    meet serving
    mount_nfs /mnt/holder rdma "" "$LAB_PEER:/data"
    trace_start nfs4:nfs4_cb_recall
    (
        hold_open /mnt/holder/storm/*
        meet holding
        meet recalled
    )
    check "the remote client took every recall, with no RNR and no reconnect" client_is_unharmed
    unmount_all
    meet checked
fi
