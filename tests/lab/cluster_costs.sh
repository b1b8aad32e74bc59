# What small files cost the Linux client on a striped export, beside a plain one of the same server. Not a test.
source "$LAB/lib.sh"

readonly files=100 rounds=5

# create_files DIR: prints the milliseconds. Only builtins run, since a new process costs more than a file here.
create_files() {
    local index started
    mkdir "$1"
    started=$(milliseconds)
    for ((index = 0; index < files; index++)); do printf '%4096s' "" >"$1/$index"; done
    echo $(($(milliseconds) - started))
}

median() {
    sort -n "$1" | sed -n "$((rounds / 2 + 1))p"
}

mkdir "$LAB_DISK/plain"
serve striped 3 --export.plain.path="$LAB_DISK/plain" --export.plain.root_squash=false
mount_nfs /mnt/striped rdma
mount_nfs /mnt/plain rdma "" "$LAB_ADDR:/plain"
for ((round = 0; round < rounds; round++)); do
    for kind in plain striped; do create_files "/mnt/$kind/$round" >>"$LAB_OUT/$kind.ms"; done
done
expect "pNFS writes" "$(pnfs_writes /mnt/striped)" -ge $((files * rounds))
echo "$files files of 4 KiB take $(median "$LAB_OUT/plain.ms") ms plain and $(median "$LAB_OUT/striped.ms") ms striped"
tear_down
