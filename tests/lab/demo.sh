# The guest's side of scripts/demo.
source "$LAB/lib.sh"

# show COMMAND...
show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

echo "This is an emulated Linux $(uname -r) guest with soft-RoCE, so speeds mean nothing here."
echo "Starting a metadata server and three data servers."
serve striped 3
head -c 24M /dev/urandom >"$LAB_DISK/original"

show mount -t nfs -o vers=4.2,proto=rdma,port=20049 "$LAB_ADDR:/data" /mnt
show cp "$LAB_DISK/original" /mnt/file
drop_caches
show cmp "$LAB_DISK/original" /mnt/file
echo "The 24 MiB came back unchanged, in $(pnfs_writes /mnt) pNFS writes and $(pnfs_reads /mnt) pNFS reads."

row='%-8s %14s %14s %18s\n'
# shellcheck disable=SC2059
{
    printf "\n$row" server "bytes written" "bytes read" "RDMA connections"
    for name in mds ds1 ds2 ds3; do
        printf "$row" $name "$(counter $name .bytes_written)" "$(counter $name .bytes_read)" \
            "$(connection_count $name rdma)"
    done
}
expect "bytes through the metadata server" "$(counter mds '.bytes_written + .bytes_read')" -eq 0
expect_no_rnr
printf '\nThe data went straight to the data servers, and no Send met an empty receive queue.\n'
tear_down
