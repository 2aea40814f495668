image:
  # Build it from deploy/Containerfile, and name your registry here.
  repository: localhost/ktally
  # Empty means the chart's appVersion.
  tag: ""
imagePullSecrets: []

# Further flags of `ktally serve`, such as [--by=pod].
extraArgs: []
# The longest time between two scrapes by any one Prometheus. The PodMonitor uses it too.
scrapeIntervalSeconds: 30
# On cgroup v1, write /sys/fs/cgroup/perf_event.
cgroupRoot: /sys/fs/cgroup
# Further directories of the node in which to look for names. They are mounted read-only.
extraHostPaths: []

# Added to BPF and PERFMON.
# - SYS_ADMIN under CRI-O, whose seccomp profile refuses bpf or perf_event_open without it.
# - SYS_ADMIN where kernel.perf_event_paranoid is above 2 (Debian, Ubuntu), to count more than CPU
#   time, switches and waits. At lower levels ktally gives it up as it starts.
# - SYS_RESOURCE on Linux 5.10.
extraCapabilities: []
seccompProfile:
  type: RuntimeDefault
# SELinux lets an ordinary container neither load BPF programs nor read the host's directories.
# Nodes without SELinux ignore this.
seLinuxOptions:
  type: spc_t

resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 256Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
priorityClassName: ""
podAnnotations: {}

# Keeps a recording on each node, where it outlives the pod.
recording:
  enabled: false
  hostPath: /var/lib/ktally

# These two need the Prometheus Operator. `labels` are those by which your Prometheus selects them.
podMonitor:
  enabled: false
  labels: {}
rules:
  enabled: false
  labels: {}

# Admits only `from` to the metrics, and lets the pods connect to nothing.
networkPolicy:
  enabled: false
  from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
