# A client on another host, so that real RoCEv2 packets cross a wire. Guest 1 serves and guest 2 mounts.
# guests: 2
source "$LAB/lib.sh"

serve_two_exports() {
    configure_cluster striped 2
    mkdir -m 777 "$LAB_DISK/private"
    start_cluster "--export.private.path=$LAB_DISK/private"
}

# default_export_is_refused TRANSPORT
default_export_is_refused() {
    mount_nfs /mnt/data "$1" "" "$LAB_PEER:/data"
    expect_error mount.nfs mount_nfs /mnt/private "$1" "" "$LAB_PEER:/private"
    unmount_all
}

striped_file_crosses_the_wire() {
    head -c 8M /dev/urandom >"$LAB_DISK/original"
    mount_nfs /mnt/data rdma "" "$LAB_PEER:/data"
    cp "$LAB_DISK/original" /mnt/data/file
    drop_caches
    cmp "$LAB_DISK/original" /mnt/data/file
    expect_no_rnr
}

data_servers_did_the_io() {
    local name
    expect "READs and WRITEs at mds" "$(counter mds '.operations.READ + .operations.WRITE')" -eq 0
    for name in ds1 ds2; do
        expect "bytes written to $name" "$(counter $name .bytes_written)" -eq $((4 << 20))
        expect "RDMA connections to $name" "$(connection_count $name rdma)" -eq 1
    done
    expect_no_rnr
}

if ((LAB_HOST == 1)); then
    serve_two_exports
    meet serving
    meet written
    check "the remote client's I/O went to the data servers over RDMA" data_servers_did_the_io
    meet counted
    meet unmounted
    tear_down
else
    meet serving
    check "by default another host is refused over TCP" default_export_is_refused tcp
    check "by default another host is refused over RDMA" default_export_is_refused rdma
    check "a striped file crosses the wire intact" striped_file_crosses_the_wire
    meet written
    meet counted
    unmount_all
    meet unmounted
fi
