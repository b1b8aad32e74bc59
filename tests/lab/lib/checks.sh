# Checks and assertions. Any command that fails ends its check, or outside a check the job, and is named.

failed_checks=0
trap 'echo "  ${BASH_SOURCE[0]##*/}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
trap 'exit $(($? ? $? : failed_checks > 0))' EXIT

# check DESCRIPTION COMMAND...: one counted test, run in a subshell. The job goes on if it fails.
# With LAB_ONLY set, only the checks whose description matches that regular expression run.
check() {
    local description=$1 started=$SECONDS verdict=ok on_error
    shift
    [[ $description =~ ${LAB_ONLY:-} ]] || return 0
    # Bash ignores set -e inside anything whose status is tested with if or ||.
    on_error=$(trap -p ERR)
    trap - ERR
    set +e
    (
        set -e
        eval "$on_error"
        "$@"
    )
    # shellcheck disable=SC2181
    (($? == 0)) || verdict=FAILED failed_checks=$((failed_checks + 1))
    set -e
    eval "$on_error"
    echo "$verdict $description" >>"$LAB_OUT/results"
    printf '%-6s %s (%d s)\n' "$verdict" "$description" $((SECONDS - started))
}

# run_rounds NAME...: calls NAME_round for each, or for those in LAB_ROUNDS.
run_rounds() {
    local round
    for round in ${LAB_ROUNDS:-$*}; do "${round}_round"; done
}

# fail MESSAGE
fail() {
    echo "  $*" >&2
    exit 1
}

# expect WHAT ACTUAL OPERATOR EXPECTED, with an operator of test(1): = != -eq -ge -lt ...
expect() {
    test "$2" "$3" "$4" || fail "$1: got '$2', expected $3 '$4'"
}

# expect_error TEXT COMMAND...: COMMAND must fail and say TEXT.
expect_error() {
    local output
    ! output=$("${@:2}" 2>&1) || fail "succeeded, but should fail with '$1': ${*:2}"
    [[ $output == *"$1"* ]] || fail "${*:2}: said '$output', expected '$1'"
}

# wait_until SECONDS COMMAND...
wait_until() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        ((SECONDS <= deadline)) || fail "still false after $1 s: ${*:2}"
        sleep 0.1
    done
}

milliseconds() {
    echo $((${EPOCHREALTIME/./} / 1000))
}

# kib_in PATH: the disk space that it takes.
kib_in() {
    du -sk "$1" | cut -f1
}

# as_user UID COMMAND...: with the group of the same number and no others.
as_user() {
    setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"
}

# meet NAME: with two guests, waits until the other has reached its own "meet NAME".
meet() {
    local twin=$((3 - LAB_HOST))
    : >"/lab/run/$1.$LAB_HOST"
    until [[ -e /lab/run/$1.$twin ]]; do
        [[ ! -e /lab/run/ended$twin || -e /lab/run/$1.$twin ]] || fail "guest $twin ended before '$1'"
        sleep 0.2
    done
}
