# The cases of tests/fs that need root, and the others on each kind of file system.
source "$LAB/lib.sh"

modprobe -a loop xfs btrfs

# passes_in FOLDER TESTS
passes_in() {
    chmod 1777 "$1"
    TMPDIR=$1 fs_test --rng-seed "${LAB_SEED:-1}" --warn NoTests "$2" >"$LAB_DISK/output" 2>&1 || fail "$(<"$LAB_DISK/output")"
}

# try_file_system TYPE
try_file_system() {
    local folder=/mnt/$1 image=/dev/shm/$1.image
    mkdir -p "$folder"
    if [[ $1 == tmpfs ]]; then
        mount -t tmpfs tests "$folder"
    else
        truncate -s 512M "$image"
        "mkfs.$1" -q "$image" >/dev/null
        mount -o loop "$image" "$folder"
    fi
    check "the file layer works on $1" passes_in "$folder" '~[.],[root],[reactor]'
}

for type in ext4 xfs btrfs tmpfs; do try_file_system $type; done
mkdir -p /mnt/overlay
check "the file layer works on overlayfs" passes_in /mnt/overlay '~[.],[root]'
check "the file layer copes with power cuts, failing disks and mounts" passes_in /dev/shm '[disks]'
