# Inside the guest, as process 1: sets up devices, runs the job, leaves its status for the host and powers off.
# If set-up fails the kernel panics, and the host reports a dead guest.
# shellcheck disable=SC2154
set -e
# shellcheck source=/dev/null
source "/lab/run/parameters$host"
export PATH=$LAB_BIN:$LAB_BIN/../tests/bin:/usr/sbin:/usr/bin HOME=/lab/home LAB_OUT=/lab/out LAB_DISK=/lab/disk
export LAB_ADDR=192.0.2.$host LAB_ADDR6=2001:db8::$host LAB_PEER=192.0.2.$((3 - host))

mkdir -p /dev/shm "$HOME" "$LAB_DISK"
mount -t tmpfs shm /dev/shm
mount -t tracefs trace /sys/kernel/tracing
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
modprobe -a virtio_blk virtio_net crc32c_generic ext4 dummy rdma_rxe rdma_ucm rpcrdma nfsv4
mount /dev/vda "$LAB_DISK"
echo "guest$host" >/proc/sys/kernel/hostname
ulimit -l unlimited -n 65536

[[ -e /sys/class/net/eth0 ]] || ip link add eth0 type dummy
ip -batch - <<COMMANDS
link set lo up
link set eth0 mtu 9000 up
address add $LAB_ADDR/24 dev eth0
address add $LAB_ADDR6/64 dev eth0 nodad
COMMANDS
rdma link add rxe0 type rxe netdev eth0

# QEMU 7.2 can run stale code on one CPU while the kernel patches itself on another, which ends in "Oops: int3".
# It does so at the first TCP and UDP use too, so that comes first. Nearly all such patching is then over.
for target in {tcp,udp}/{127.0.0.1,::1}; do (echo >"/dev/$target/9") 2>/dev/null || true; done
sleep 0.1
echo 1 >/sys/devices/system/cpu/cpu1/online

# finish STATUS
finish() {
    echo "$1" >"/lab/run/status$host"
    dmesg >"$LAB_OUT/kernel$host.log"
    busybox poweroff -nf
}

# A job that hangs on a mount cannot always be killed, so the time limit ends the whole guest.
{
    sleep "$LAB_SECONDS"
    echo "guest: the job ran past $LAB_SECONDS s; its blocked tasks are in kernel$host.log" >>"$LAB_OUT/job.log"
    echo w >/proc/sysrq-trigger
    finish 124
} &

run_job() {
    local status=0
    cd "$folder"
    bash "${command[@]}" </dev/null >>"$LAB_OUT/job.log" 2>&1 || status=$?
    finish $status
}

# Hands process 1 to systemd, with the journal and none of the host's services or container settings.
run_job_under_systemd() {
    rm -rf /etc/systemd/{system,*-generators} /lib/systemd/system-generators /lib/systemd/system/*.target.wants \
        /etc/fstab /.dockerenv /usr/sbin/policy-rc.d
    mkdir /etc/systemd/system
    mount -t tmpfs run /run
    tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
    printf '%s\n' "[Unit]" "Wants=basic.target systemd-journald.service" >/etc/systemd/system/default.target
    {
        until systemctl is-active default.target &>/dev/null; do sleep 0.3; done
        run_job
    } &
    exec /lib/systemd/systemd
}

if grep -qx '# systemd: 1' "${command[0]}"; then run_job_under_systemd; else run_job; fi
