{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "ktally.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "ktally.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with an empty `from` would admit everyone. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - ports:
        - port: metrics
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
