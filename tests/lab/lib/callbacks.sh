# For the jobs that test callbacks. They source this after lib.sh.

# ledger FIELD: the highest value among the metadata server's RDMA connections, such as .callbacks.peak
ledger() {
    ctl mds --json connections | jq "map(select(.transport == \"rdma\") | $1) | max"
}

# held KIND: how many delegations or layouts the clients have.
held() {
    ctl mds --json clients | jq "map(.$1) | add"
}

# holds_fewer KIND COUNT
holds_fewer() {
    (($(held "$1") < $2))
}

# expect_unharmed DIR: no Send found the client without a Receive, and the mount never had to reconnect.
expect_unharmed() {
    expect_no_rnr
    expect "most connects of one transport" "$(awk -v dir="$1" '
        $1 == "device" { ours = $5 == dir }
        ours && $1 == "xprt:" && $5 > most { most = $5 }
        END { print most }' /proc/self/mountstats)" -eq 1
}

# hold_open FILE...: for reading, until the check ends.
hold_open() {
    local file descriptor
    # shellcheck disable=SC2034
    for file; do exec {descriptor}<"$file"; done
}

# make_files DIR COUNT
make_files() {
    local index
    mkdir -p "$1"
    for ((index = 0; index < $2; index++)); do echo "$index" >"$1/$index"; done
}

# break_leases FILE...: touch opens for writing without waiting, so every recall starts at once.
break_leases() {
    touch -a "$@"
}

# report FIGURE...: into the job's log, for docs/callbacks.md.
report() {
    echo "       $*"
}
