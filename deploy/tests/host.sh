# What the tests share on the host: tools, a scratch directory and servers that end with the test.
# shellcheck shell=bash

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"
# shellcheck source=deploy/tests/checks.sh
. deploy/tests/checks.sh
need curl=curl iproute2=ss jq=jq openssl=openssl

work=$(mktemp -d)
servers=()
stop_servers() {
    # The last first, since it may need the others in order to stop.
    for ((i = ${#servers[@]} - 1; i >= 0; i--)); do
        kill "${servers[i]}" 2>/dev/null || true
        wait "${servers[i]}" 2>/dev/null || true
    done
    rm -rf "$work"
}
trap stop_servers EXIT

# start NAME COMMAND...; the output goes to $work/NAME.log.
start() {
    "${@:2}" >"$work/$1.log" 2>&1 &
    servers+=($!)
}

# Prints the program under test: $KTALLY, or a debug build.
ktally_path() {
    if [ -n "${KTALLY:-}" ]; then
        realpath "$KTALLY"
    else
        need_compilers
        cargo build --quiet --message-format json-render-diagnostics | executable ktally
    fi
}

# Prints the directory of Kubernetes' programs, fetching them the first time.
kubernetes_path() {
    has micromamba || die "please install micromamba; Kubernetes comes from conda-forge"
    local prefix
    prefix=$(from_conda kubernetes-1.34 kubernetes-{client,node,server}=1.34 etcd)
    echo "$prefix/bin"
}

# Prints a loopback port that nothing uses.
free_port() {
    local port
    while port=$((20000 + RANDOM % 10000)) && [ -n "$(ss -Htan "sport = :$port")" ]; do :; done
    echo "$port"
}
