# The mount behaves like a local file system: seeded comparisons, ACLs, extended attributes and other back ends.
# LAB_SEED chooses other random sequences.
source "$LAB/lib.sh"

seed=${LAB_SEED:-1}
first=/mnt/first
second=/mnt/second

# fresh NAME: an empty folder of that name on the mount and on the local disk.
fresh() {
    rm -rf "${LAB_DISK:?}/$1" "${first:?}/$1"
    mkdir -m 777 "$LAB_DISK/$1" "$first/$1"
}

# behaves_like_ext4 STEPS
behaves_like_ext4() {
    fresh calls
    differential "$seed" "$1" "$LAB_DISK/calls" $first/calls
}

# matches_the_model STEPS [OPTION]
matches_the_model() {
    fresh model
    file_model "$seed" "$1" $first/model "$LAB_DISK/model" "${@:2}"
    diff -r "$LAB_DISK/model" $second/model
}

acls_map_to_posix_acls() {
    install -m 600 /dev/null $first/private
    echo secret >$first/private
    expect_error "Permission denied" as_user 1001 cat $first/private
    nfs4_setfacl -a A::1001:R $first/private
    nfs4_getfacl $second/private | grep -q '^A::1001:r'
    getfacl -cnp "$export_dir/private" | grep -qx 'user:1001:r--'
    expect "the named user's read" "$(as_user 1001 cat $first/private)" = secret
    expect_error "Permission denied" as_user 1001 tee $first/private
    expect_error "Permission denied" as_user 1002 cat $first/private
}

acls_are_inherited() {
    mkdir -m 755 $first/project
    nfs4_setfacl -a A:fdg:1002:RWX $first/project
    getfacl -cnp "$export_dir/project" | grep -qx 'default:group:1002:rwx'
    # The umask gives way to an inherited ACL (RFC 8275).
    (umask 077 && echo one >$first/project/file)
    as_user 1002 sh -c "echo two >>$first/project/file"
    nfs4_getfacl $first/project/file | grep -q '^A:g:1002:rw'
}

local_acls_show() {
    install -m 640 /dev/null "$export_dir/local"
    setfacl -m u:1003:rw "$export_dir/local"
    nfs4_getfacl $first/local | grep -q '^A::1003:rw'
}

# extended_attributes_work BYTES. Beyond about 3900, a value needs a position-zero Read chunk and a Reply chunk.
extended_attributes_work() {
    local value file=$first/attributes
    value=0s$(head -c "$1" /dev/urandom | base64 -w0)
    touch $file
    setfattr -n user.large -v "$value" $file
    setfattr -n user.empty $file
    drop_caches
    getfattr --absolute-names -e base64 -n user.large $file | grep -qxF "user.large=$value"
    getfattr --absolute-names -e base64 -n user.large "$export_dir/attributes" | grep -qxF "user.large=$value"
    expect names "$(getfattr --absolute-names $file | grep ^user | sort | xargs)" = "user.empty user.large"
    setfattr -x user.large $file
    expect_error "No such attribute" getfattr -n user.large $file
    expect_error "Permission denied" as_user 1001 setfattr -n user.other $file
}

a_long_listing_is_complete() {
    mkdir "$export_dir/many"
    (cd "$export_dir/many" && seq -f 'a-name-of-some-length-%g' 1500 | xargs touch)
    diff <(ls "$export_dir/many") <(ls $first/many)
}

clones_share_blocks() {
    head -c 1M /dev/urandom >"$export_dir/original"
    cp --reflink=always $first/original $first/clone
    cmp "$export_dir/original" $second/clone
    filefrag -v "$export_dir/clone" | grep -q shared
}

# mount_twice TRANSPORT
mount_twice() {
    mount_nfs $first "$1"
    mount_nfs $second "$1" vers=4.1
}

plain_round() {
    serve none
    mount_twice rdma
    check "plain: random calls by four users act as on ext4" behaves_like_ext4 "${LAB_STEPS:-3000}"
    check "plain: write, mmap, truncate, punch and copy match a model" matches_the_model "${LAB_STEPS:-1500}"
    check "an NFSv4 ACL becomes a POSIX ACL and is enforced" acls_map_to_posix_acls
    check "an NFSv4 ACL is inherited" acls_are_inherited
    check "a POSIX ACL shows as an NFSv4 ACL" local_acls_show
    check "extended attributes are set, listed, read and removed" extended_attributes_work 2000
    unmount_all
    mount_twice tcp
    check "plain over TCP, where reads are READ_PLUS: the same model" matches_the_model "${LAB_STEPS:-1500}"
    tear_down
}

striped_round() {
    serve striped 3 --export.data.stripe_unit=64K
    mount_twice rdma
    check "striped: write, mmap, truncate, punch and copy match a model" \
        matches_the_model "${LAB_STEPS:-1500}" --optional-fallocate
    check "striped: the data servers did that I/O" striped_io_was_direct
    # Last, because it writes set-id files, and those writes go through the metadata server.
    check "striped: random calls by four users act as on ext4" behaves_like_ext4 "${LAB_STEPS:-1500}"
    tear_down
}

striped_io_was_direct() {
    expect "pNFS writes" "$(pnfs_writes $first)" -gt 100
    expect "WRITEs at mds" "$(counter mds .operations.WRITE)" -eq 0
    expect_no_rnr
}

# smoke_test TYPE
smoke_test() {
    a_long_listing_is_complete
    matches_the_model 150
    extended_attributes_work 8000
    as_user 1001 dd if=/dev/zero of=$first/by-user bs=1M count=3 status=none
    expect "connects" "$(mount_connects $first)" -eq 1
    [[ $1 == tmpfs ]] || clones_share_blocks
    cp -a /usr/include/tirpc $first/
    mv $first/tirpc $first/moved
    diff -r /usr/include/tirpc $second/moved
    rm -r $first/moved
}

# try_back_end TYPE
try_back_end() {
    local image=$LAB_DISK/$1.image
    mkdir "$export_dir"
    if [[ $1 == tmpfs ]]; then
        mount -t tmpfs export "$export_dir"
    else
        modprobe -a loop "$1"
        truncate -s 512M "$image"
        "mkfs.$1" -q "$image" >/dev/null
        mount -o loop "$image" "$export_dir"
    fi
    serve none
    mount_twice rdma
    check "an export on $1 works" smoke_test "$1"
    tear_down
}

xfs_round() { try_back_end xfs; }
btrfs_round() { try_back_end btrfs; }
tmpfs_round() { try_back_end tmpfs; }

run_rounds plain striped xfs btrfs tmpfs
