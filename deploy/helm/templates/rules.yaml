{{- if .Values.rules.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "ktally.metadata" . | nindent 2 }}
    {{- with .Values.rules.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "rules.yml" | trim | required "the chart lacks rules.yml" | nindent 2 }}
{{- end }}
