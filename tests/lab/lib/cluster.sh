# What the jobs about clusters share.
# shellcheck disable=SC2154  # $servers comes from servers.sh

# data_server NAME FILTER: part of what the metadata server says of it, such as .state or .files_to_repair
data_server() {
    ctl mds --json data-servers | jq -r --arg name "$1" ".[] | select(.name == \$name) | $2"
}

# data_server_shows NAME FILTER: whether the filter is true.
data_server_shows() {
    [[ $(data_server "$1" "$2") == true ]]
}

cluster_is_whole() {
    ctl mds --json data-servers |
        jq -e 'all(.state == "up" and .files_to_repair == 0 and .objects_to_remove == 0)' >/dev/null
}

# holders FILE STATE: the data servers whose share of /data/FILE is in that state, one a line.
holders() {
    ctl mds --json layout "/data/$1" | jq -r --arg state "$2" '.shares[] | select(.state == $state) | .data_server'
}

object_count() {
    find "$servers/$1/store/objects" -type f | wc -l
}

# expect_equal_mirrors FILE: by the objects themselves, which no client can tell apart.
expect_equal_mirrors() {
    local object copies
    object=$(ctl mds --json layout "/data/$1" | jq -r .object)
    mapfile -t copies < <(holders "$1" current)
    expect "current mirrors of $1" ${#copies[@]} -eq 2
    cmp "$servers/${copies[0]}/store/$object" "$servers/${copies[1]}/store/$object"
}

# expect_same ORIGINAL FILE: read from the servers, not from the client's cache.
expect_same() {
    dd if="$2" iflag=direct bs=1M status=none | cmp "$1" -
}

bytes_through_mds() {
    counter mds '.bytes_read + .bytes_written'
}
