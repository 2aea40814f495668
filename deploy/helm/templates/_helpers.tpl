{{/* A DaemonSet's selector cannot change, so this must stay that of the first plain manifest. */}}
{{- define "ktally.selector" -}}
app.kubernetes.io/name: {{ .Release.Name }}
{{- end }}

{{/* It ends inside `labels`, so that a template can add more. */}}
{{- define "ktally.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "ktally.selector" . | nindent 2 }}
{{- end }}
