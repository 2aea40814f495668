# A Prometheus configuration that finds the DaemonSet's pods.
rule_files:
  - rules.yml

scrape_configs:
  - job_name: ktally
    scrape_interval: 30s
    # pod, namespace and container must name what was counted, not the exporter.
    honor_labels: true
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [ktally]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: metrics
        action: keep
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
