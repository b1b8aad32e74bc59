# Real programs on plain and striped exports, over RDMA and TCP. The client falls back to the metadata server and to
# TCP without a word, so each round also proves which way its bytes went.
source "$LAB/lib.sh"

sources=$LAB_DISK/sources
data_servers=(ds1 ds2 ds3)

make_sources() {
    mkdir "$sources"
    cp -r /usr/include/{fmt,infiniband,rdma,tirpc} "$sources"
    ln -s fmt/core.h "$sources/symbolic"
    ln "$sources/fmt/format.h" "$sources/hard"
    install -m 750 -o 1001 -g 1002 /dev/null "$sources/empty file"
    head -c 3500001 /dev/urandom >"$sources/large"
    tar -C "$sources" -cf "$sources.tar" .
    git init -q -b main "$sources"
    git -C "$sources" add .
    git -C "$sources" -c user.name=lab -c user.email=lab@example.org commit -qm Sources
    git -C "$sources" gc -q
}

unpack_and_compare() {
    mkdir /mnt/tree
    tar -C /mnt/tree -xf "$sources.tar"
    drop_caches
    tar -C /mnt/tree --compare -f "$sources.tar"
    diff <(tar -tf "$sources.tar" | sed 's|/$||' | sort) <(cd /mnt/tree && find . | sort)
    rm -r /mnt/tree
}

clone_and_fsck() {
    git clone -q --template= "file://$sources" /mnt/clone
    drop_caches
    git -C /mnt/clone fsck --full --strict
    diff -r --no-dereference --exclude .git "$sources" /mnt/clone
}

# fio_verifies DIRECT: in two runs, so that the verification cannot be answered from the client's cache.
fio_verifies() {
    local options=(--directory /mnt --output "$LAB_OUT/fio.log" "$LAB/verify.fio")
    DIRECT=$1 fio --do_verify=0 "${options[@]}"
    drop_caches
    DIRECT=$1 fio --verify_only "${options[@]}"
    expect "jobs that read their file back" "$(grep -c '^ *read: IOPS' "$LAB_OUT/fio.log")" -eq 8
}

# uses_only NAME TRANSPORT. A data server also has the metadata server's control connection, on TCP.
uses_only() {
    expect "$2 connections to $1" "$(connection_count "$1" "$2")" -ge 1
    [[ $2 == rdma ]] || expect "rdma connections to $1" "$(connection_count "$1" rdma)" -eq 0
}

# connection_held TRANSPORT CONNECTS_AT_MOUNT
connection_held() {
    expect "the mount's transport" "$(mount_transport /mnt)" = "$1"
    expect "connects" "$(mount_connects /mnt)" -eq "$2"
    expect_no_rnr
    expect "RDMA errors at the client" "$(trace_count 'xprtrdma_(reply_.*_err|err_.*)')" -eq 0
    uses_only mds "$1"
}

plain_io_reached_the_server() {
    expect "bytes written" "$(counter mds .bytes_written)" -gt $((30 << 20))
    expect "bytes read" "$(counter mds .bytes_read)" -gt $((30 << 20))
    expect "pNFS reads and writes" "$(pnfs_reads /mnt) $(pnfs_writes /mnt)" = "0 0"
    expect "READs that the client sent" "$(trace_count nfs4_read)" -gt 100
}

# io_bypassed_the_metadata_server TRANSPORT
io_bypassed_the_metadata_server() {
    local name
    grep -q pnfs=LAYOUT_NFSV4_1_FILES /proc/self/mountstats
    expect "pNFS reads" "$(pnfs_reads /mnt)" -gt 100
    expect "pNFS writes" "$(pnfs_writes /mnt)" -gt 100
    expect "READs and WRITEs that the client sent to mds" "$(trace_count 'nfs4_(read|write)')" -eq 0
    expect "READs and WRITEs at mds" "$(counter mds '.operations.READ + .operations.WRITE')" -eq 0
    for name in "${data_servers[@]}"; do
        uses_only "$name" "$1"
        expect "bytes read from $name" "$(counter "$name" .bytes_read)" -gt $((5 << 20))
    done
}

each_store_gets_its_share() {
    local name
    local -A written stored
    for name in "${data_servers[@]}"; do
        written[$name]=$(counter "$name" .bytes_written)
        stored[$name]=$(kib_in "$servers/$name/store")
    done
    dd if=/dev/urandom of=/mnt/shared bs=1M count=6 conv=fsync status=none
    for name in "${data_servers[@]}"; do
        expect "bytes written to $name" $(($(counter "$name" .bytes_written) - written[$name])) -eq $((2 << 20))
        expect "whole MiB added to $name's store" $((($(kib_in "$servers/$name/store") - stored[$name]) >> 10)) -eq 2
    done
    expect "KiB on the metadata server" "$(kib_in "$export_dir/shared")" -lt 64
    rm /mnt/shared
    for name in "${data_servers[@]}"; do wait_until 20 store_is_below "$name" $((stored[$name] + 1024)); done
}

store_is_below() {
    (($(kib_in "$servers/$1/store") < $2))
}

# run_workloads LAYOUT TRANSPORT
run_workloads() {
    local name="$1 over $2" connects
    if [[ $1 == none ]]; then
        serve none
    else
        configure_cluster striped ${#data_servers[@]}
        # The client takes RDMA to a data server whenever it is offered, whatever the mount's transport.
        [[ $2 == rdma ]] || sed -i '/^rdma = /d' "$servers/mds/sluice.conf"
        start_cluster
    fi
    mount_nfs /mnt "$2"
    connects=$(mount_connects /mnt)
    trace_start nfs4:nfs4_{read,write} rpcrdma:xprtrdma_{reply_{vers,rqst,short,hdr}_err,err_{vers,chunk,unrecognized}}

    [[ $1 == none ]] || check "$name: each store gets a third of a file, until it is removed" each_store_gets_its_share
    check "$name: a source tree unpacks and compares" unpack_and_compare
    check "$name: git clone and git fsck" clone_and_fsck
    check "$name: fio verifies buffered I/O" fio_verifies 0
    check "$name: fio verifies direct I/O" fio_verifies 1
    check "$name: one connection, no RNR and no transport error" connection_held "$2" "$connects"
    if [[ $1 == none ]]; then
        check "$name: the server did the I/O" plain_io_reached_the_server
    else
        check "$name: all I/O went straight to the data servers" io_bypassed_the_metadata_server "$2"
    fi
    tear_down
}

plain_rdma_round() { run_workloads none rdma; }
plain_tcp_round() { run_workloads none tcp; }
striped_rdma_round() { run_workloads striped rdma; }
striped_tcp_round() { run_workloads striped tcp; }

make_sources
run_rounds {plain,striped}_{rdma,tcp}
