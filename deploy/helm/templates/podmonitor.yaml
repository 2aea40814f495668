{{- if .Values.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "ktally.metadata" . | nindent 2 }}
    {{- with .Values.podMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "ktally.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ int .Values.scrapeIntervalSeconds }}s
      honorLabels: true
      relabelings:
        # These must name what was counted, and a new exporter pod must continue the old series.
        - {action: labeldrop, regex: namespace|pod|container}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, replacement: ktally, targetLabel: job}
{{- end }}
