# This has not been run on a cluster. The namespace must allow hostPID, hostPath and added capabilities.
#
#   kubectl exec -it ds/memd -- memctl top
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: memd
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: memd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: memd}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7640"}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: memd
          image: memd:0.3.0
          args: ["--host=$(NODE_NAME)", "--http=:7640"]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports: [{name: http, containerPort: 7640}]
          # Not privileged. It starts as root because added capabilities reach no other user, and only its opener
          # keeps them. Where perf_event_paranoid is 3, as on Debian, add SYS_ADMIN. On virtual machines, the
          # timer also needs that to tell NUMA nodes, and page sizes before Linux 6.7. It reads JIT code with SYS_PTRACE.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, IPC_LOCK]
            seccompProfile: {type: RuntimeDefault}
            # The default profile hides other containers' mappings.
            appArmorProfile: {type: Unconfined}
          # A CPU limit would lose samples. Rings take up to half a MiB for each CPU beside the 128 MiB.
          resources:
            requests: {cpu: 20m, memory: 128Mi}
            limits: {memory: 512Mi}
          # A node that cannot be sampled still answers, and so does not hold up a rollout.
          livenessProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 30
            timeoutSeconds: 10
          volumeMounts:
            - {name: run, mountPath: /run/memd}
            - {name: state, mountPath: /var/lib/memd}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - {name: run, emptyDir: {medium: Memory}}
        - {name: state, hostPath: {path: /var/lib/memd, type: DirectoryOrCreate}}
        - {name: pod-logs, hostPath: {path: /var/log/pods}}
        - {name: container-logs, hostPath: {path: /var/log/containers}}
