# What the entry points share: where the project is, how packages arrive and how it is built.

project=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
source "$project/scripts/lib/packages.sh"
PATH=$PATH:/usr/sbin:/sbin

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# install_packages PACKAGE...: installs those that are missing. Needs root or sudo only if one is.
install_packages() {
    local package missing=() as_root=()
    command -v dpkg-query >/dev/null || die "needs Debian 12; elsewhere, install the equivalents of: $*"
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install --no-install-recommends ${missing[*]}"
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq >&2 || echo "Some package lists could not be refreshed" >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2
}

# configure_project [CMAKE_OPTION...]: a build folder that exists keeps its generator and options.
configure_project() {
    install_packages "${build_packages[@]}"
    CMAKE_GENERATOR=Ninja cmake -S "$project" -B "$project/build" --log-level=WARNING "$@"
}

# build_targets TARGET...
build_targets() {
    cmake --build "$project/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
}
