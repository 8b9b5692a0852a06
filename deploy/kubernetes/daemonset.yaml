# memd on every node. Set `image` to where you have pushed the image of the Dockerfile. The namespace must allow hostPID,
# hostPath and added capabilities: `kubectl label namespace NAME pod-security.kubernetes.io/enforce=privileged`.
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
          # The pod is not privileged. It starts as root, because added capabilities reach no other user. After the
          # start, only its opener process keeps any. docs/security.md says what each one is for.
          #
          # Without SYS_ADMIN, the default seccomp profile of CRI-O blocks perf_event_open, and so does Debian's kernel.
          # CHOWN lets the pod take over a history that the .deb has left on the node.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [PERFMON, SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG, IPC_LOCK, CHOWN]
            seccompProfile: {type: RuntimeDefault}
            # AppArmor's default profile hides other containers' mappings.
            appArmorProfile: {type: Unconfined}
          # On a saturated node memd gets only the CPU that it requests, and its start needs more than its budget of 2%.
          # A CPU limit would lose samples. Rings take up to 0.75 MiB a CPU, beside the 128 MiB of --memory-budget.
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          # A node that cannot be sampled still answers, and so does not hold up a rollout. The alerts in
          # deploy/prometheus/alerts.yml tell of such a node.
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
