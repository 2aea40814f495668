# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the checkout.

set -euo pipefail
shopt -s inherit_errexit
SCRIPT=$(realpath "$0")
cd "$(dirname "${BASH_SOURCE[0]}")/.."

TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
CACHE_DIR=${XDG_CACHE_HOME:-$HOME/.cache}/ktally
MINIMUM_RUST=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
ARM64=aarch64-unknown-linux-gnu
export TARGET_DIR ARM64

step() { printf '\n== %s (%d:%02d)\n' "$*" $((SECONDS / 60)) $((SECONDS % 60)) >&2; }
has() { command -v "$1" >/dev/null; }

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Prints the comment at the top of the running script.
usage() {
    sed -n '/^# shellcheck/q; 2,$s/^# \?//p' "$SCRIPT"
}

as_root() {
    if [ "$EUID" = 0 ]; then
        "$@"
    else
        has sudo || die "this step needs root, and there is no sudo: $*"
        sudo "$@"
    fi
}

apt_install() {
    as_root apt-get update -qq || echo "apt-get update failed in part; trying to go on" >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# need PACKAGE=PROOF...: installs each Debian package whose proof, a program or a file, is missing.
# Without apt it names what is missing.
need() {
    local pair packages=() proofs=()
    for pair in "$@"; do
        has "${pair#*=}" || [ -e "${pair#*=}" ] || packages+=("${pair%%=*}") proofs+=("${pair#*=}")
    done
    [ ${#packages[@]} != 0 ] || return 0
    has apt-get || die "please install ${proofs[*]} (Debian's packages: ${packages[*]})"
    step "Installing ${packages[*]}"
    apt_install "${packages[@]}"
}

need_compilers() {
    has cargo || die "please install Rust $MINIMUM_RUST or newer, with rustup"
    need gcc=cc libc6-dev=/usr/include/stdio.h make=make pkg-config=pkg-config clang=clang \
        libelf-dev=/usr/include/libelf.h zlib1g-dev=/usr/include/zlib.h
}

need_guests() {
    need apt=apt-get debian-archive-keyring=/usr/share/keyrings/debian-archive-keyring.gpg util-linux=setpriv \
        gcc=gcc qemu-system-x86=qemu-system-x86_64 qemu-system-arm=qemu-system-aarch64
    find_debian_mirror
}

# vmtest takes its mirror from apt. Where apt knows none of Debian's, debootstrap does.
find_debian_mirror() {
    if [ -n "${VMTEST_MIRROR:-}" ] || [ -n "$(apt-get indextargets 'Origin: Debian' 'Label: Debian')" ]; then
        return
    fi
    need debootstrap=/usr/sbin/debootstrap
    VMTEST_MIRROR=$(sed -n 's/^DEF_MIRROR="\(.*debian.*\)"$/\1/p' /usr/sbin/debootstrap)
    export VMTEST_MIRROR
}

# from_conda NAME SPEC...: prints the cached directory that holds these conda-forge packages.
from_conda() {
    local prefix=$CACHE_DIR/$1
    shift
    mkdir -p "$CACHE_DIR"
    (
        flock 9
        [ -e "$prefix/complete" ] && exit
        micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2 && touch "$prefix/complete"
    ) 9>"$prefix.lock" && echo "$prefix"
}

need_helm() {
    has helm && return
    has micromamba || die "please install helm, or micromamba to fetch it"
    PATH=$PATH:$(from_conda helm kubernetes-helm)/bin
}

# chart [FLAG...]: prints what the Helm chart installs. `--set $CHART_OPTIONS` turns everything on.
chart() { helm template ktally deploy/helm --namespace ktally "$@"; }
export CHART_OPTIONS=podMonitor.enabled=true,rules.enabled=true,networkPolicy.enabled=true,recording.enabled=true

# Prints the directory of a cargo and rustc that can build for arm64, and fails if none can be had.
# conda-forge's is the oldest Rust that ktally supports, so a build with it checks that too.
arm64_rust() {
    local prefix
    if [ -d "$(rustc --print target-libdir --target $ARM64)" ]; then
        prefix=$(rustc --print sysroot)
    elif has micromamba; then
        prefix=$(from_conda "rust-$MINIMUM_RUST" "rust=$MINIMUM_RUST" "rust-std-$ARM64=$MINIMUM_RUST") || return
    else
        has rustup && rustup target add $ARM64 >&2 || return
        prefix=$(rustc --print sysroot)
    fi
    echo "$prefix/bin"
}

# Runs $VMTEST if that is set, and otherwise builds vmtest first.
vmtest() {
    if [ -n "${VMTEST:-}" ]; then "$VMTEST" "$@"; else cargo run -q -p vmtest -- "$@"; fi
}

# Prints the directory of Debian 12's C library for an architecture, with its headers.
libc_sysroot() { vmtest unpack --arch "$1" bookworm libc6-dev linux-libc-dev; }

# Prints the flags that compile C against Debian 12's headers. The result links with that C library,
# as static builds do, and with any newer one.
sysroot_cflags() {
    local libc others
    libc=$(libc_sysroot "$1")
    others=$(vmtest sysroot "$1")
    echo "-isystem $libc/usr/include -isystem $libc/usr/include/$1-linux-gnu -isystem $others/usr/include"
}

# executable NAME: the path of that program among cargo's JSON messages on standard input.
executable() {
    sed -n "s/.*\"name\":\"$1\",.*\"executable\":\"\([^\"]*\)\".*/\1/p" | grep .
}
