# The Debian package under systemd as process 1. It installs what scripts/package left in build/package.
# systemd: 1
source "$LAB/lib.sh"
PATH=/usr/sbin:/usr/bin

conf=/etc/sluice/sluice.conf

property() { systemctl show --value --property "$1" "${2:-sluiced}"; }
status() { sluicectl --json status | jq -r "$1"; }
has_rdma() { [[ $(status '.rdma != null') == "$1" ]]; }
has_restarted() { [[ $(property NRestarts) == "$1" && $(property ActiveState) == active ]]; }

# configure CREDITS [LINE...]
configure() {
    printf '%s\n' "[rdma]" "credits = $1" "[metrics]" "listen = 127.0.0.1:9587" \
        "[export.data]" "path = /srv/data" "root_squash = no" "[export.home]" "path = /home/shared" "${@:2}" >$conf
}

installs_and_starts() {
    local folder packages=("$LAB_BIN"/../package/sluice_*.deb)
    [[ -e ${packages[0]} ]] || fail "there is no package: run scripts/package first"
    for folder in /srv /home; do
        mkdir -p "$LAB_DISK$folder"
        mount --bind "$LAB_DISK$folder" $folder
    done
    mkdir -m 1777 /srv/data /home/shared
    dpkg --install --no-triggers "${packages[0]}" >"$LAB_OUT/dpkg.log"
    expect "state" "$(property ActiveState)" = active
    expect "program" "$(readlink "/proc/$(property MainPID)/exe")" = /usr/sbin/sluiced
    expect_error "Only root" as_user 1000 sluicectl status
    systemd-analyze security --threshold=40 sluiced >"$LAB_OUT/security.log"
}

serves_srv_and_home() {
    configure 8
    systemctl reload sluiced
    mount_nfs /mnt/data rdma
    mount_nfs /mnt/home rdma "" "$LAB_ADDR:/home"
    expect "transport" "$(mount_transport /mnt/data)" = rdma
    as_user 1000 sh -c 'umask 022 && cd /mnt/home && mkdir folder && echo hello >folder/file'
    expect "as created" "$(stat -c '%u %a' /home/shared/folder{,/file} | xargs)" = "1000 755 1000 644"
    cd /mnt/data
    echo hello >program
    chown 7:8 program
    chmod 6755 program
    mknod character c 1 200
    mknod block b 8 200
    expect "as set" "$(stat -c '%u:%g %a' /srv/data/program)" = "7:8 6755"
    [[ -c /srv/data/character && -b /srv/data/block ]]
}

# The grant in the next reply, as the client's transport sees it.
client_sees_grant() {
    trace_start rpcrdma:xprtrdma_reply
    # The grant moves a few credits with each reply.
    stat -f /mnt/data{,,,,,,,,,} >/dev/null
    (($(trace_count xprtrdma_reply "credits=$1\$") > 0))
}

reload_changes_the_grant() {
    client_sees_grant 8
    fio --name=load --directory=/mnt/data --size=4M --bs=16k --rw=randwrite --direct=1 --ioengine=libaio --iodepth=16 \
        --verify=crc32c --verify_state_save=0 --loops=3 --output="$LAB_OUT/fio.log" &
    wait_until 60 test -s /srv/data/load.0.0
    configure 48 "[rdma]" "recv_batch = 3"
    systemctl reload sluiced
    wait $!
    wait_until 60 client_sees_grant 48
    configure many
    expect_error "failed" systemctl reload sluiced
    configure 60000
    expect_error "lower them until their sum fits" sluicectl reload
    client_sees_grant 48
    configure 48
    expect "connections made" "$(mount_connects /mnt/data)" -eq 1
    expect_no_rnr
}

journal_has_fields() {
    journalctl --sync
    journalctl --unit sluiced --output json PRIORITY=3 | jq -es 'map(select(.SLUICE_EVENT == "the old settings stay: {}"
        and (.SLUICE_VALUE | contains("many")))) | length == 1' >/dev/null
}

tools_see_the_fabric() {
    sluicectl doctor --interval 0.2 >"$LAB_OUT/doctor.log"
    sluicectl ping --all --count 20 >"$LAB_OUT/ping.log"
    busybox wget -qO "$LAB_OUT/metrics" http://127.0.0.1:9587/metrics
    grep -qx 'sluice_fabric_events_total{device="rxe0",port="1",event="rnr_sent"} 0' "$LAB_OUT/metrics"
    grep -qx 'sluice_credits_granted{transport="rdma"} 48' "$LAB_OUT/metrics"
}

recovers_from_a_kill() {
    exec 3>/mnt/data/kept
    echo before >&3
    kill -KILL "$(property MainPID)"
    wait_until 60 has_restarted 1
    echo after >&3
    exec 3>&-
    expect "contents" "$(xargs </srv/data/kept)" = "before after"
}

follows_the_device() {
    unmount_all
    rdma link delete rxe0
    wait_until 60 has_rdma false
    systemctl restart sluiced
    expect_error "modprobe rdma_rxe" sluicectl doctor
    rdma link add rxe0 type rxe netdev eth0
    wait_until 60 has_rdma true
    mount_nfs /mnt/data rdma
    rdma link delete rxe0
    wait_until 60 has_rdma false
    rdma link add rxe0 type rxe netdev eth0
    expect "contents" "$(</mnt/data/program)" = hello
    expect "restarts" "$(property NRestarts)" -eq 0
    unmount_all
}

template_runs_data_servers() {
    local index
    (umask 077 && head -c 32 /dev/urandom >/etc/sluice/cluster.key)
    mkdir /srv/striped
    configure 48 "[export.striped]" "path = /srv/striped" "root_squash = no" "layout = striped" "data_servers = 1, 2"
    for index in 1 2; do
        mkdir "/srv/store$index"
        printf '%s\n' "store.path = /srv/store$index" "tcp.listen = *:205$index" "rdma.listen = *:2005$index" \
            >"/etc/sluice/ds$index.conf"
        printf '%s\n' "[data_server.$index]" "tcp = $LAB_ADDR:205$index" "rdma = $LAB_ADDR:2005$index" >>$conf
    done
    systemctl start sluiced@ds1 sluiced@ds2
    systemctl reload sluiced sluiced@ds1
    mount_nfs /mnt/striped rdma "" "$LAB_ADDR:/striped"
    head -c 2M /dev/urandom >/mnt/striped/file
    for index in 1 2; do
        expect "bytes at ds$index" \
            "$(sluicectl --socket "/run/sluice-ds$index/admin.sock" --json status | jq .bytes_written)" -eq 1048576
    done
    expect "shares" "$(sluicectl --json layout /srv/striped/file | jq '.shares | length')" -eq 2
    sluicectl layout /striped/file >"$LAB_OUT/tables.log"
    sluicectl data-servers >>"$LAB_OUT/tables.log"
    expect "data servers up" "$(grep -cE '^[12] +up ' "$LAB_OUT/tables.log")" -eq 2
    unmount_all
    systemctl stop sluiced@ds1 sluiced@ds2
}

# Stops just the reactor, by moving it to a frozen group of threads.
watchdog_restarts_a_stuck_reactor() {
    mkdir -p /etc/systemd/system/sluiced.service.d
    printf '%s\n' "[Service]" "WatchdogSec=3" >/etc/systemd/system/sluiced.service.d/quick.conf
    systemctl daemon-reload
    systemctl restart sluiced
    local group reactor
    group=/sys/fs/cgroup$(property ControlGroup)/stuck
    reactor=$(grep -lx reactor "/proc/$(property MainPID)"/task/*/comm | cut -d/ -f5)
    sleep 4
    has_restarted 0
    mkdir "$group"
    echo threaded >"$group/cgroup.type"
    echo "$reactor" >"$group/cgroup.threads"
    echo 1 >"$group/cgroup.freeze"
    sluicectl status >/dev/null
    wait_until 60 has_restarted 1
    journalctl --unit sluiced | grep "Watchdog timeout" >/dev/null
}

stops_and_is_removed() {
    systemctl stop sluiced
    expect "result" "$(property Result)" = success
    dpkg --purge --no-triggers sluice &>>"$LAB_OUT/dpkg.log"
    [[ ! -e $conf && -e /srv/data/kept ]]
}

check "the package installs and starts a hardened service" installs_and_starts
check "it serves /srv and /home over RDMA, with owners, set-id bits and device files" serves_srv_and_home
check "a reload under load changes the grant at the client, and a wrong file does not" reload_changes_the_grant
check "the journal has structured fields" journal_has_fields
check "the service and the mount recover from a kill" recovers_from_a_kill
check "doctor, ping and metrics see a clean fabric" tools_see_the_fabric
check "a device may go, appear and return" follows_the_device
check "the template unit runs two data servers" template_runs_data_servers
check "the watchdog restarts a daemon whose reactor is stuck" watchdog_restarts_a_stuck_reactor
check "it stops cleanly, and purging keeps the data" stops_and_is_removed
journalctl >"$LAB_OUT/journal.log"
