{{- $interval := int .Values.scrapeIntervalSeconds }}
{{- if lt $interval 1 }}
{{- fail "scrapeIntervalSeconds must be a whole number without a unit, such as 30" }}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "ktally.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "ktally.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "ktally.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: ktally
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          args:
            - serve
            - --listen=0.0.0.0:9742
            - --scrape-interval={{ $interval }}
            - --state-dir=/state
            {{- if .Values.recording.enabled }}
            - --record=/recording
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          # Variables, unlike arguments, also reach `kubectl exec -it POD -- ktally top`.
          env:
            - {name: KTALLY_HOST_ROOT, value: /host}
            - {name: KTALLY_CGROUP_ROOT, value: /host/sys/fs/cgroup}
          ports:
            - name: metrics
              containerPort: 9742
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /ready, port: metrics}
            timeoutSeconds: 10
            periodSeconds: 30
            failureThreshold: 4
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            # Kubernetes gives added capabilities to user 0 alone.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            {{- range $key := list "seccompProfile" "seLinuxOptions" }}
            {{- with get $.Values $key }}
            {{- dict $key . | toYaml | nindent 12 }}
            {{- end }}
            {{- end }}
            capabilities:
              drop: [ALL]
              # docs/deployment.md says which nodes also need SYS_ADMIN or SYS_RESOURCE.
              add: [{{ concat (list "BPF" "PERFMON") .Values.extraCapabilities | uniq | join ", " }}]
          volumeMounts:
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: names, mountPath: /host/var/log/containers, readOnly: true}
            - {name: state, mountPath: /state}
            {{- range $index, $path := .Values.extraHostPaths }}
            - {name: extra-{{ $index }}, mountPath: {{ print "/host" $path | quote }}, readOnly: true}
            {{- end }}
            {{- if .Values.recording.enabled }}
            - {name: recording, mountPath: /recording}
            {{- end }}
      volumes:
        - name: cgroups
          hostPath: {path: {{ quote .Values.cgroupRoot }}, type: Directory}
        # Only links, which are read but not followed. The logs that they point to are not mounted.
        - name: names
          hostPath: {path: /var/log/containers, type: Directory}
        # The workloads' totals, from which the next pod goes on.
        - name: state
          hostPath: {path: /run/ktally-pods/{{ .Release.Namespace }}/{{ .Release.Name }}, type: DirectoryOrCreate}
        {{- range $index, $path := .Values.extraHostPaths }}
        - name: extra-{{ $index }}
          hostPath: {path: {{ quote $path }}, type: Directory}
        {{- end }}
        {{- if .Values.recording.enabled }}
        - name: recording
          hostPath: {path: {{ quote .Values.recording.hostPath }}, type: DirectoryOrCreate}
        {{- end }}
