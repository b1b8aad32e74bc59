# The lab section of scripts/bench, and its targets:  guest lab.sh OUT SECONDS ROUNDS ONLY
# Both servers run for the whole boot, each with a folder of its own on one ext4.
# seconds: 3600
source "$LAB/lib.sh"
source "$(dirname "$0")/samples.sh"

declare -A ports=([Sluice]=20060 [nfsd]=20049)
readonly tree_files=300 tree=/dev/shm/tree

start_sluice() {
    configure_cluster "$@"
    start_cluster "--tcp.listen=*:2060" "--rdma.listen=*:${ports[Sluice]}"
    mkdir -p "$export_dir"/{Sluice,nfsd}
}

# remount SERVER: the client forgets all it knew, and the server nothing.
remount() {
    ! mountpoint -q /mnt || unmount_all
    mount_nfs /mnt rdma "port=${ports[$1]}" "$LAB_ADDR:/data/$1"
}

# load SERVER WORK
load() {
    local processes
    if [[ $1 == Sluice ]]; then processes=$(daemon_pid mds); else processes=$(pgrep -x nfsd); fi
    # shellcheck disable=SC2086
    sluice-bench "$2" "$LAB_ADDR:/data/$1" --transport rdma --port "${ports[$1]}" --seconds "$seconds" --file-size 16M \
        --keep --json --cpu-of $processes | as_sample
}

# direct_io SERVER PATTERN SIZE DEPTH
direct_io() {
    local figure='{value: (.read.iops + .write.iops), unit: "op/s"}'
    [[ $3 != 1m ]] || figure='{value: ((.read.bw + .write.bw) / 1024), unit: "MiB/s"}'
    remount "$1"
    [[ -e /mnt/$fio_file ]] || dd if=/dev/urandom "of=/mnt/$fio_file" bs=1M count=32 conv=fsync status=none
    fio --name=job "--filename=/mnt/$fio_file" --size=32m --direct=1 --ioengine=libaio --thread "--rw=$2" "--bs=$3" \
        "--iodepth=$4" --time_based "--runtime=$(jq -n "$seconds * 1000 | ceil")ms" --invalidate=0 \
        --output-format=json | jq ".jobs[0] | $figure"
}

# Untimed, since checksums would slow the emulated client.
verify_io() {
    local server size
    [[ -e $export_dir/Sluice/$fio_file ]] || return 0
    for server in Sluice nfsd; do
        remount $server
        for size in 4k 1m; do
            fio --name=job "--filename=/mnt/$fio_file" --size=2m --direct=1 --ioengine=libaio --thread --rw=randwrite \
                --bs=$size --iodepth=8 --verify=crc32c --verify_state_save=0 >/dev/null
        done
    done
}

# link_speed PROGRAM
link_speed() {
    local run=("$1" --gid-index 1 --size 1048576 --iters 128 --tx-depth 8 --use_old_post_send --CPU-freq) speed
    is_wanted "$1" || return 0
    "${run[@]}" &>"$out/$1.log" &
    wait_until 30 perftest_listens
    speed=$("${run[@]}" "$LAB_ADDR" | awk '$1 == 1048576 { print $4 }')
    wait $!
    figure "The link alone: $1, 1 MiB at depth 8" "$speed" MiB/s
}

perftest_listens() {
    [[ $(ss -Hltn sport = :18515) ]]
}

# Each connection has one call at a time. An idle one keeps its Receives, so it costs the same.
connection_memory() {
    local before count=100 load
    is_wanted "Memory of an RDMA connection" || return 0
    before=$(resident_kib)
    sluice-bench getattr "$LAB_ADDR:/data/Sluice" --transport rdma --port "${ports[Sluice]}" --depth 1 \
        --connections $count --seconds 10 >/dev/null &
    load=$!
    wait_until 120 has_connections $count
    sleep 2
    figure "Memory of an RDMA connection" $((($(resident_kib) - before) / count)) KiB at_most 1024
    wait $load
}

resident_kib() { awk '$1 == "VmRSS:" { print $2 }' "/proc/$(daemon_pid mds)/status"; }
has_connections() { (($(connection_count mds rdma) >= $1)); }

# A fixed tree of small files, as an archive and as a checkout in each server's folder.
make_tree() {
    local index
    mkdir -p $tree/folder{0..9}
    for ((index = 0; index < tree_files; index++)); do
        printf "%$((index * 7919 % 16384))s\n" $index >$tree/folder$((index % 10))/file$index
    done
    # git reads each file again that is as young as its index.
    touch -d yesterday $tree/*/*
    tar -C $tree -cf $tree.tar .
    for index in Sluice nfsd; do
        cp -a $tree "$export_dir/$index/checkout"
        git -C "$export_dir/$index/checkout" init -qb main
        git -C "$export_dir/$index/checkout" add .
    done
}

# timed SERVER COMMAND...: on a fresh mount, in files of the tree a second.
timed() {
    local started
    remount "$1"
    started=$EPOCHREALTIME
    "${@:2}" >/dev/null
    jq -n "{value: ($tree_files / ($EPOCHREALTIME - $started)), unit: \"files/s\"}"
}

unpack() {
    local folder=unpacked$SRANDOM
    timed "$1" tar "--one-top-level=/mnt/$folder" -xf $tree.tar
    diff -r $tree "$export_dir/$1/$folder" >&2
}

remove() {
    cp -r $tree "$export_dir/$1/doomed"
    sync
    timed "$1" rm -r /mnt/doomed
}

run_fs_mark() {
    remount "$1"
    fs_mark -d "/mnt/mark$SRANDOM" -n 100 -s 4096 -l /dev/null | awk 'END { print $4 }' | jq '{value: ., unit: "files/s"}'
}

# It counts in whole seconds, and loses the first to starting up.
run_dbench() {
    remount "$1"
    dbench --directory /mnt --timelimit "$(jq -n "[$seconds | ceil, 4] | max")" 2 | awk '$1 == "Throughput" { print $2 }' |
        jq '{value: ., unit: "MB/s"}'
}

start_nfsd
start_sluice none
make_tree
connection_memory

table "Emulated soft-RoCE, sluice-bench at depth 32 (the CPU of nfsd leaves out its completion handlers)" nfsd
compare "sluice-bench GETATTR" 2 load getattr
compare "sluice-bench READ 4 KiB" 2 load read
compare "sluice-bench WRITE 4 KiB" 2 load write

table "Emulated soft-RoCE, the Linux client" nfsd
fio_file=plain
compare "fio random read 4 KiB, depth 1" 1.2 direct_io randread 4k 1
compare "fio random read 4 KiB, depth 32" 1.2 direct_io randread 4k 32
compare "fio random write 4 KiB, depth 32" 1.2 direct_io randwrite 4k 32
compare "fio read 1 MiB, depth 8" 0.95 direct_io read 1m 8
compare "fio write 1 MiB, depth 8" 0.95 direct_io write 1m 8
verify_io
compare "untar" 1.2 unpack
compare "ls -lR" 1.2 timed ls -lR /mnt/checkout/folder{0..9}
compare "git status" 1.2 timed git --no-optional-locks -C /mnt/checkout status
compare "rm -r" 1.2 remove
compare "fs_mark" 1.2 run_fs_mark
compare "dbench, 2 processes" 1.2 run_dbench

! mountpoint -q /mnt || unmount_all
stop_daemon mds
start_sluice striped 2
fio_file=striped
compare "fio random read 4 KiB, depth 32, Sluice on 2 data servers" null direct_io randread 4k 32
compare "fio random write 4 KiB, depth 32, Sluice on 2 data servers" null direct_io randwrite 4k 32

verify_io

link_speed ib_write_bw
link_speed ib_read_bw
expect_no_rnr
