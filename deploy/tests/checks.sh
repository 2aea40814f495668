# Checks that count their failures. Also runs in busybox's shell.
# shellcheck shell=dash

failures=0

# check WHAT COMMAND...
check() {
    local what=$1
    shift
    if "$@"; then
        echo "ok      $what"
    else
        echo "FAILED  $what"
        failures=$((failures + 1))
    fi
}

# between WHAT VALUE LOW HIGH; the bounds are awk expressions.
between() {
    check "$1: ${2:-nothing}" awk -v value="$2" \
        "BEGIN { exit !(value ~ /^[0-9.e+-]+\$/ && value + 0 >= $3 && value + 0 <= $4) }"
}

# await SECONDS COMMAND...
await() {
    local deadline=$(($(date +%s) + $1))
    shift
    until "$@" >/dev/null 2>&1; do
        if [ "$(date +%s)" -ge "$deadline" ]; then
            echo "gave up waiting for: $*" >&2
            return 1
        fi
        sleep 1
    done
}

verdict() {
    echo "$failures checks failed"
    [ "$failures" = 0 ]
}
