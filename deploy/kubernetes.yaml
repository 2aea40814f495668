# Generated from deploy/helm by scripts/manifest.
apiVersion: v1
kind: Namespace
metadata:
  name: ktally
  labels:
    # The baseline level forbids host paths, CAP_BPF and CAP_PERFMON.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ktally
  namespace: ktally
  labels:
    app.kubernetes.io/name: ktally
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ktally
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ktally
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      containers:
        - name: ktally
          image: localhost/ktally:0.1.0
          args:
            - serve
            - --listen=0.0.0.0:9742
            - --scrape-interval=30
            - --state-dir=/state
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
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            # Kubernetes gives added capabilities to user 0 alone.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            seLinuxOptions:
              type: spc_t
            capabilities:
              drop: [ALL]
              # docs/deployment.md says which nodes also need SYS_ADMIN or SYS_RESOURCE.
              add: [BPF, PERFMON]
          volumeMounts:
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: names, mountPath: /host/var/log/containers, readOnly: true}
            - {name: state, mountPath: /state}
      volumes:
        - name: cgroups
          hostPath: {path: "/sys/fs/cgroup", type: Directory}
        # Only links, which are read but not followed. The logs that they point to are not mounted.
        - name: names
          hostPath: {path: /var/log/containers, type: Directory}
        # The workloads' totals, from which the next pod goes on.
        - name: state
          hostPath: {path: /run/ktally-pods/ktally/ktally, type: DirectoryOrCreate}
