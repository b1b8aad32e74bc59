#!/bin/busybox sh
# The guest's first process. Its root is the guest's packages over the host's files, with changes kept in memory.
# shellcheck shell=dash
set -e
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done

share() {
    mkdir -p "$2"
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"
}

share host /host ro,cache=loose
share files /files ro,cache=loose
mkdir -p /changes /root
mount -t tmpfs changes /changes
mkdir /changes/upper /changes/scratch
mount -t overlay root -o lowerdir=/files:/host,upperdir=/changes/upper,workdir=/changes/scratch /root
share run /root/lab/run cache=none
share out /root/lab/out cache=none
mount -t proc proc /root/proc
mount -t sysfs sys /root/sys
mount -t devtmpfs dev /root/dev
exec switch_root /root /bin/bash /lab/run/run_job.sh
