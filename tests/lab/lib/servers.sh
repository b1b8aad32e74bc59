# Servers in the guest. The one that clients mount is called mds, whatever its layout, and exports $export_dir as
# /data on ports 2049 and 20049. Data server N is called dsN, listens on 2049+N and 20049+N, and keeps its stripes
# in $servers/dsN/store. A daemon's file is $servers/NAME/sluice.conf and its log $LAB_OUT/NAME.log.

servers=$LAB_DISK/servers
export_dir=$LAB_DISK/data
lab_networks="192.0.2.0/24, 2001:db8::/64"

# configure_daemon NAME PORT_OFFSET: the sections that every daemon has, then standard input.
configure_daemon() {
    mkdir -p "$servers/$1/state"
    cat - /dev/fd/3 3<&0 >"$servers/$1/sluice.conf" <<CONFIG
[server]
state_dir = $servers/$1/state
admin_socket = $servers/$1/admin.sock
[tcp]
listen = *:$((2049 + $2))
[rdma]
listen = *:$((20049 + $2))
CONFIG
}

# configure_cluster LAYOUT [DATA_SERVERS]: writes the files, and starts nothing.
configure_cluster() {
    local layout=$1 count=${2:-0} index names="" sections="" key=""
    mkdir -p "$servers" "$export_dir"
    chmod 1777 "$export_dir"
    if ((count)); then
        (umask 077 && head -c 32 /dev/urandom >"$servers/cluster.key")
        key=$'[pnfs]\n'"key_file = $servers/cluster.key"
    fi
    for ((index = 1; index <= count; index++)); do
        mkdir -p "$servers/ds$index/store"
        configure_daemon "ds$index" "$index" <<CONFIG
$key
[store]
path = $servers/ds$index/store
clients = $lab_networks
CONFIG
        names+=${names:+, }ds$index
        sections+="[data_server.ds$index]
tcp = $LAB_ADDR:$((2049 + index))
rdma = $LAB_ADDR:$((20049 + index))
"
    done
    configure_daemon mds 0 <<CONFIG
$key
$sections
[export.data]
path = $export_dir
clients = $lab_networks
root_squash = false
layout = $layout
${names:+data_servers = $names}
CONFIG
}

# serve LAYOUT [DATA_SERVERS [--section.key=value...]]: configures and starts a cluster. The options go to mds.
serve() {
    configure_cluster "$1" "${2:-0}"
    start_cluster "${@:3}"
}

# start_cluster [OPTION...]: the data servers, then mds with these options.
# With LAB_SERVER=nfsd the kernel's server stands in, which tells a wrong job from a wrong server.
start_cluster() {
    [[ ${LAB_SERVER:-} != nfsd ]] || { start_nfsd && return; }
    local folder
    for folder in "$servers"/ds*; do
        [[ ! -d $folder ]] || start_daemon "${folder##*/}"
    done
    start_daemon mds "$@"
}

# start_daemon NAME [OPTION...]: returns once the daemon answers.
start_daemon() {
    local folder=$servers/$1
    rm -f "$folder/pid" "$folder/exit"
    # The daemon must not keep the job's files open: they may be on its own export.
    # shellcheck disable=SC2016
    env -C "$folder" sh -c '"$@" & echo $! >pid; wait $!; echo $? >exit' - \
        sluiced --config "$folder/sluice.conf" "${@:2}" &>>"$LAB_OUT/$1.log" 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&- &
    wait_until 60 daemon_answers "$1"
}

daemon_answers() {
    [[ ! -e $servers/$1/exit ]] || fail "$1 did not start: $(tail -n 5 "$LAB_OUT/$1.log")"
    [[ -S $servers/$1/admin.sock ]] && ctl "$1" status &>/dev/null
}

daemon_pid() {
    cat "$servers/$1/pid"
}

# end_daemon NAME SIGNAL EXIT_STATUS
end_daemon() {
    [[ -e $servers/$1/exit ]] || kill "-$2" "$(daemon_pid "$1")"
    wait_until 60 test -s "$servers/$1/exit"
    rm "$servers/$1/pid"
    expect "exit status of $1" "$(<"$servers/$1/exit")" = "$3"
}

stop_daemon() { end_daemon "$1" TERM 0; }
kill_daemon() { end_daemon "$1" KILL 137; }

# Unmounts, stops every server, each of which must exit cleanly, and erases their files.
tear_down() {
    local pid_file
    unmount_all
    for pid_file in "$servers"/{mds,ds*}/pid; do
        [[ ! -e $pid_file ]] || stop_daemon "$(basename "${pid_file%/pid}")"
    done
    [[ ! -e /proc/fs/nfsd/threads ]] || stop_nfsd
    ! mountpoint -q "$export_dir" || umount "$export_dir"
    rm -rf "$servers" "$export_dir"
}

# ctl NAME ARG...: sluicectl
ctl() {
    sluicectl --socket "$servers/$1/admin.sock" "${@:2}"
}

# counter NAME FILTER: a number from the daemon's status, such as .operations.READ or .bytes_written
counter() {
    ctl "$1" --json status | jq -e "$2"
}

# connection_count NAME TRANSPORT
connection_count() {
    ctl "$1" --json connections | jq --arg transport "$2" 'map(select(.transport == $transport)) | length'
}

# The kernel's server as a peer, with the same export and ports as mds.
start_nfsd() {
    mkdir -p "$export_dir" /var/lib/nfs/{rpc_pipefs,nfsdcld}
    chmod 1777 "$export_dir"
    touch /var/lib/nfs/etab
    : >/etc/exports
    modprobe nfsd
    mount -t nfsd nfsd /proc/fs/nfsd
    if ! mountpoint -q /var/lib/nfs/rpc_pipefs; then
        mount -t rpc_pipefs pipefs /var/lib/nfs/rpc_pipefs
        nfsdcld --pipefsdir /var/lib/nfs/rpc_pipefs
    fi
    exportfs -o rw,no_root_squash,insecure,no_subtree_check,crossmnt,fsid=0 "*:$LAB_DISK"
    rpc.mountd --foreground --no-nfs-version 3 &>>"$LAB_OUT/mountd.log" &
    echo $! >/lab/mountd.pid
    rpc.nfsd --no-nfs-version 3 --grace-time 10 --rdma=20049 8
}

stop_nfsd() {
    rpc.nfsd 0
    exportfs -ua
    exportfs -f
    kill "$(</lab/mountd.pid)"
    wait_until 10 umount -q /proc/fs/nfsd
}
