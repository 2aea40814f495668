# What the tests with a real Prometheus share: the programs, made-up containers, and queries.
# shellcheck shell=bash

# shellcheck source=deploy/tests/host.sh
. "$(dirname "$0")/host.sh"

ktally=$(ktally_path)
suite=${KTALLY_SUITE:-$(cargo test --quiet --test suite --no-run --message-format json-render-diagnostics |
    executable suite)}
find_debian_mirror
PATH=$(vmtest unpack bookworm prometheus)/usr/bin:$PATH

top=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)/ktally-prometheus-$$
trap 'stop_servers; find "$top" -depth -type d -delete' EXIT
mkdir -p "$top" "$work/var/log/containers"

# container NAMESPACE POD CONTAINER; makes it as a kubelet would and prints its cgroup.
container() {
    local id uid
    id=$(sha256sum <<<"$*" | cut -c-64)
    uid=${id:0:8}-${id:8:4}-${id:12:4}-${id:16:4}-${id:20:12}
    ln -s /nowhere "$work/var/log/containers/$2_$1_$3-$id.log"
    mkdir -p "$top/kubepods/pod$uid/$id"
    echo "$top/kubepods/pod$uid/$id"
}
run() { "$suite" workload join "$@"; }

# serve NAME PORT FLAG...; returns once the exporter counts.
serve() {
    start "$1" "$ktally" serve --listen "$2" --host-root "$work" "${@:3}"
    await 60 grep -q serving "$work/$1.log" || { cat "$work/$1.log"; exit 1; }
}

# start_prometheus NAME; starts one with $work/NAME.yml, and points $server at it.
start_prometheus() {
    server=127.0.0.1:$(free_port)
    start "$1" prometheus --config.file="$work/$1.yml" \
        --web.listen-address="$server" --storage.tsdb.path="$work/$1"
}

api() { curl --silent --fail --get "http://$server/api/v1/$1" "${@:2}"; }
# value QUERY [LABEL VALUE]; prints the value of each result, or of those with that label.
value() {
    api query --data-urlencode "query=$1" |
        jq -r --arg key "${2:-}" --arg is "${3:-}" '.data.result[] | select((.metric[$key] // "") == $is) | .value[1]'
}
holds() { [ -n "$(value "$1")" ]; }
