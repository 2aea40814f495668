#!/bin/busybox sh
# The guest's first process. vmtest writes the settings and the functions `setup` and `payload`.
# shellcheck shell=dash disable=SC2154
set -e

# Container runtimes call pivot_root, which refuses the initial root but takes a bind mount of it.
if [ "$1" != rooted ]; then
    /bin/busybox mkdir -p /mnt /usr/bin
    /bin/busybox --install -s /bin
    /bin/busybox --install -s /usr/bin
    mount --bind / /mnt
    cd /mnt
    mount --move . /
    exec chroot . /init rooted
fi

export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/tmp TERM=dumb
# shellcheck source=/dev/null
. /vmtest/settings

mkdir -p /proc /sys /dev /etc /run /tmp /var/tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t tracefs -o "gid=$user,mode=755" tracefs /sys/kernel/tracing
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
chmod 1777 /tmp /var/tmp
[ -e /etc/passwd ] || printf 'root:x:0:0::/tmp:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n' >/etc/passwd
[ -e /etc/group ] || printf 'root:x:0:\nuser:x:1000:\n' >/etc/group
[ -e /etc/hosts ] || echo '127.0.0.1 localhost vmtest' >/etc/hosts
hostname vmtest
ip link set lo up

mount_cgroup() {
    mkdir -p "/sys/fs/cgroup/$2"
    mount -t "$1" -o "${3:-rw}" "$1" "/sys/fs/cgroup/$2"
}
case $cgroups in
v2 | v2-fresh) mount_cgroup cgroup2 . ;;
v1 | hybrid)
    mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
    for controllers in perf_event cpu,cpuacct pids freezer; do
        mount_cgroup cgroup $controllers $controllers
    done
    ;;
esac
case $cgroups in
v2) echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control ;;
hybrid) mount_cgroup cgroup2 unified ;;
esac
[ -z "$paranoid" ] || echo "$paranoid" >/proc/sys/kernel/perf_event_paranoid

# Linux 6.12 and later do not count the empty sockets of older QEMUs as possible CPUs.
check_cpus() {
    last=$(sed 's/.*-//' /sys/devices/system/cpu/possible)
    if [ $((last + 1)) -lt "${possible:-0}" ]; then
        echo "vmtest: this kernel sees $((last + 1)) possible CPUs, not $possible; try 6.1"
        exit 125
    fi
}

# Output goes through a pipe, as it would in a script, and reaches the console unchanged.
stty -opost -echo
mkfifo /vmtest/output
cat /vmtest/output &
exec </dev/null >/vmtest/output 2>&1

cd "$directory"
if [ "$user" != 0 ]; then
    chown -R "$user:$user" /sys/fs/cgroup /vmtest/output .
    find /sys/fs/cgroup -type d -exec chmod u+w {} +
fi
# What the kernel said about the emulated hardware while booting is not the command's doing.
dmesg -c >/vmtest/boot.log
set +e
(set -e; check_cpus; setup; payload)
status=$?

# Levels 0 to 4 are warnings and worse. The host stops the guest when it sees the status.
dmesg -r | sed -n "s/^<[0-4]>/${mark}kernel /p"
echo "${mark}status $status"
wait
