# Prepares the guest's kernel, initial RAM disk and packages in the user's cache folder. Nothing is installed, so
# this needs no root and starts no service on the host.
# shellcheck disable=SC2154

# Downloads the guest's packages, and the dependencies that the host lacks, into ./apt/archives.
download_guest_packages() {
    local apt=(apt-get -qq -o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt" -o Debug::NoLocking=1
        -o "APT::Sandbox::User=$(id -un)")
    mkdir -p apt/{lists,archives}/partial
    "${apt[@]}" update || echo "Some package lists could not be refreshed"
    "${apt[@]}" install -y --download-only --reinstall --no-install-recommends "${guest_packages[@]}"
}

unpack_guest_packages() {
    local folder package
    # These are links on the host too. Real folders would hide the host's programs from the guest.
    for folder in bin sbin lib lib64; do
        mkdir -p "usr/$folder"
        ln -s "usr/$folder" "$folder"
    done
    for package in apt/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink --no-same-owner
    done
    rm -r apt
}

make_initrd() {
    local version module order=10
    version=$(ls lib/modules)
    depmod -b . "$version"
    mkdir -p initrd/{bin,modules}
    for module in $(modprobe -d . -S "$version" -a --show-depends 9pnet_virtio 9p overlay | awk '!seen[$2]++ {print $2}'); do
        order=$((order + 1))
        xz -dc "$module" >"initrd/modules/$order.ko"
    done
    cp bin/busybox initrd/bin/
    install -m 755 "$lab/init.sh" initrd/init
    (cd initrd && find . | bin/busybox cpio -o -H newc -R 0:0 2>/dev/null) >initrd.cpio
    rm -r initrd
}

# Prints the folder of the guest's files, making it first if need be. Its name follows from what goes into it.
guest_files() (
    set -e
    local cache=${XDG_CACHE_HOME:-$HOME/.cache}/sluice-lab folder
    folder=$cache/$(cat - "$lab/init.sh" "$lab/guest_files.sh" <<<"${guest_packages[*]}" | sha256sum | cut -c1-12)
    mkdir -p "$cache"
    exec 9>"$cache/lock"
    flock 9
    if [[ ! -d $folder ]]; then
        echo "Preparing the guest's files in $folder"
        umask 022
        rm -rf "$cache/partial"
        mkdir "$cache/partial"
        cd "$cache/partial" || exit
        download_guest_packages
        unpack_guest_packages
        make_initrd
        mv "$cache/partial" "$folder"
    fi >&2
    echo "$folder"
)
