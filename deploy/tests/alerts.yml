# Each alert on a healthy node, "good", and on one with its fault, "bad".
rule_files: [../prometheus/rules.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="ktally", instance="good"}', values: 1x120}
      - {series: 'up{job="ktally", instance="bad"}', values: 0x120}
      - {series: 'ktally_losses_total{instance="good", kind="failed_reads"}', values: 4x120}
      - {series: 'ktally_losses_total{instance="bad", kind="failed_reads"}', values: 0+1x120}
      - {series: 'ktally_losses_total{instance="good", kind="skipped_programs"}', values: 0x110 1x10}
      - {series: 'ktally_losses_total{instance="bad", kind="skipped_programs"}', values: 0+60x120}
      - {series: 'ktally_overflow_cgroups{instance="good"}', values: 0x120}
      - {series: 'ktally_overflow_cgroups{instance="bad"}', values: 3x120}
      - {series: 'container_perf_events_scaling_ratio{job="ktally", instance="good", id="/a", event="cycles"}', values: 1x120}
      - {series: 'container_perf_events_scaling_ratio{job="ktally", instance="bad", id="/a", event="cycles"}', values: 0.3x120}
      - {series: 'container_perf_events_total{job="ktally", instance="good", container="db", event="cpu-clock"}', values: 0+60000000000x120}
      - {series: 'container_perf_events_total{job="ktally", instance="good", container="db", event="cycles"}', values: 0+100x120}
      - {series: 'container_perf_events_total{job="ktally", instance="good", container="db", event="instructions"}', values: 0+200x120}
      - {series: 'container_perf_events_total{job="ktally", instance="bad", container="db", event="cpu-clock"}', values: 0+60000000000x120}
      - {series: 'container_perf_events_total{job="ktally", instance="bad", container="db", event="cycles"}', values: 0+100x120}
      - {series: 'container_perf_events_total{job="ktally", instance="bad", container="db", event="instructions"}', values: 0+200x90 18050+50x30}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 115m
        exp_samples:
          - {labels: '{alertname="KtallyDown", instance="bad"}', value: 1}
          - {labels: '{alertname="KtallyLosingCounts", instance="bad"}', value: 2}
          - {labels: '{alertname="KtallySeriesOverflow", instance="bad"}', value: 1}
          - {labels: '{alertname="KtallyCountersMultiplexed", instance="bad"}', value: 1}
          - {labels: '{alertname="ContainerSlowedDown", instance="bad"}', value: 1}
  # Units and virtual machines keep rows of their own, and replicas add up across nodes.
  - interval: 1m
    input_series:
      - {series: 'container_perf_events_total{job="ktally", instance="a", unit="x.service", workload="x.service", event="cpu-clock"}', values: 0+60000000000x10}
      - {series: 'container_perf_events_total{job="ktally", instance="a", unit="y.service", workload="y.service", event="cpu-clock"}', values: 0+120000000000x10}
      - {series: 'container_perf_events_total{job="ktally", instance="b", unit="y.service", workload="y.service", event="cpu-clock"}', values: 0+120000000000x10}
      - {series: 'container_perf_events_total{job="ktally", instance="a", container="vm/db", workload="vm/db", event="cpu-clock"}', values: 0+180000000000x10}
      - {series: 'ktally_workload_events_total{job="ktally", instance="a", workload="y.service", event="cpu-clock"}', values: 0+120000000000x10}
      - {series: 'ktally_workload_events_total{job="ktally", instance="b", workload="y.service", event="cpu-clock"}', values: 0+120000000000x10}
    promql_expr_test:
      - expr: round(sum by (container, unit) (container:ktally_cpus:rate5m{instance="a"}))
        eval_time: 10m
        exp_samples:
          - {labels: '{unit="x.service"}', value: 1}
          - {labels: '{unit="y.service"}', value: 2}
          - {labels: '{container="vm/db"}', value: 3}
      - expr: round(workload:ktally_cpus:rate5m{workload="y.service"})
        eval_time: 10m
        exp_samples:
          - {labels: '{workload="y.service"}', value: 4}
  # The hog also waits behind its victim, and a workload that hardly runs waits for longer than it runs.
  - interval: 1m
    input_series:
      - {series: 'ktally_workload_events_total{job="ktally", instance="a", workload="shop/redis", event="cpu-clock"}', values: 0+9000000000x30}
      - {series: 'ktally_workload_events_total{job="ktally", instance="a", workload="logs/hog", event="cpu-clock"}', values: 0+51000000000x30}
      - {series: 'ktally_workload_events_total{job="ktally", instance="a", workload="cron.service", event="cpu-clock"}', values: 0+1000000x30}
      - {series: 'ktally_cpu_wait_pair_seconds_total{job="ktally", instance="a", namespace="shop", victim="shop/redis", culprit="logs/hog"}', values: 0+48x30}
      - {series: 'ktally_cpu_wait_pair_seconds_total{job="ktally", instance="a", namespace="logs", victim="logs/hog", culprit="shop/redis"}', values: 0+9x30}
      - {series: 'ktally_cpu_wait_pair_seconds_total{job="ktally", instance="a", victim="cron.service", culprit="logs/hog"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: NoisyNeighbour, eval_time: 5m, exp_alerts: []}
      - alertname: NoisyNeighbour
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: ktally, instance: a, namespace: shop, victim: shop/redis, culprit: logs/hog}
            exp_annotations:
              summary: shop/redis on a waits 0.80 s of each second for a CPU that logs/hog holds.
