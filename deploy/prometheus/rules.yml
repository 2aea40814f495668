groups:
  - name: ktally-records
    rules:
      # These are the totals to trust: they include jobs that end between two scrapes.
      - record: workload:ktally_events:rate5m
        expr: |
          sum by (namespace, workload, event) (
            rate(ktally_workload_events_total{job="ktally", workload!="(idle)"}[5m])
          )
      - record: workload:ktally_cpus:rate5m
        expr: sum without (event) (workload:ktally_events:rate5m{event="cpu-clock"}) / 1e9
      - record: workload:ktally_cpu_wait_seconds:rate5m
        expr: sum by (namespace, workload, cause) (rate(ktally_workload_cpu_wait_seconds_total{job="ktally"}[5m]))

      # Machines and jobs count as containers. The units of the host have an empty `container`.
      - record: container:ktally_events:rate5m
        expr: |
          sum by (instance, namespace, pod, container, workload, unit, event) (
            rate(container_perf_events_total{job="ktally", id!="(idle)"}[5m])
          )
      - record: container:ktally_cpus:rate5m
        expr: sum without (event) (container:ktally_events:rate5m{event="cpu-clock"}) / 1e9
      - record: container:ktally_instructions_per_cycle:rate5m
        expr: |
          container:ktally_events:rate5m{event="instructions"}
            / ignoring (event) (container:ktally_events:rate5m{event="cycles"} > 0)
      - record: container:ktally_cache_misses_per_kilo_instruction:rate5m
        expr: |
          1000 * container:ktally_events:rate5m{event="cache-misses"}
            / ignoring (event) (container:ktally_events:rate5m{event="instructions"} > 0)

  - name: ktally-alerts
    rules:
      - alert: KtallyDown
        expr: up{job="ktally"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "ktally on {{ $labels.instance }} cannot be scraped."
      - alert: KtallyLosingCounts
        # A kernel skips a program now and then, which misplaces only one turn of one task.
        expr: |
          increase(ktally_losses_total{kind!="skipped_programs"}[15m]) > 0
          or increase(ktally_losses_total{kind="skipped_programs"}[15m]) > 100
        labels: {severity: warning}
        annotations:
          summary: "Counts on {{ $labels.instance }} are low or misplaced: {{ $labels.kind }}."
      - alert: KtallySeriesOverflow
        expr: max_over_time(ktally_overflow_cgroups[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Containers on {{ $labels.instance }} have no series; raise --max-scrape or --max-series."
      - alert: KtallyCountersMultiplexed
        expr: avg by (instance, event) (container_perf_events_scaling_ratio{job="ktally", id=~"/.*"}) < 0.5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.event }} on {{ $labels.instance }} is mostly estimated; count fewer events."
      - alert: NoisyNeighbour
        # The victim waits behind the culprit for a tenth of the time, and for over half as long as it
        # runs. The second test spares a busy culprit, which also waits behind its victim.
        expr: |
          (rate(ktally_cpu_wait_pair_seconds_total{job="ktally"}[5m]) > 0.1)
          > on (instance, victim) group_left ()
          0.5 / 1e9 * sum by (instance, victim) (label_replace(
            rate(ktally_workload_events_total{job="ktally", event="cpu-clock"}[5m]),
            "victim", "$1", "workload", "(.*)"
          ))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.victim }} on {{ $labels.instance }} waits {{ $value | printf \"%.2f\" }} s of each second for a CPU that {{ $labels.culprit }} holds."
      - alert: ContainerSlowedDown
        expr: |
          container:ktally_instructions_per_cycle:rate5m{container!=""}
            < 0.6 * avg_over_time(container:ktally_instructions_per_cycle:rate5m[1h] offset 30m)
          and container:ktally_cpus:rate5m > 0.25
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.container }} on {{ $labels.instance }} does much less per cycle than before; look for a noisy neighbour."
