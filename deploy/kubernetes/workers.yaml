# One pod to a node, on nodes that run nothing else. Each pod is a worker of the same name, and is shown only its own keys.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: sandbox, namespace: capgate-sandboxes }
spec:
  replicas: 2
  selector:
    matchLabels: { app: capgate-worker }
  template:
    metadata:
      labels: { app: capgate-worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90 # past --drain-timeout
      nodeSelector: { capgate/role: sandbox }
      tolerations:
        - { key: capgate/role, value: sandbox, effect: NoSchedule }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app: capgate-worker }
      initContainers:
        # Not fsGroup, which would change the supervisor's files too.
        - name: give-state
          image: capgate
          command: [chown, "10001:10001", /state]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL], add: [CHOWN] }
          volumeMounts:
            - { name: worker-state, mountPath: /state }
        # A sidecar, so that it outlasts the worker. It has no probe, since it must be alone in its cgroup.
        - name: supervisor
          restartPolicy: Always
          image: capgate
          command: [capgate-supervisor]
          args:
            - --socket=/run/capgate/supervisor.sock
            - --state-dir=/state
            - --worker-user=10001
            - --grant-key=/grant-key/grant.key.pub
            - --evidence-key=/keys/evidence.key
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
          resources:
            requests: { cpu: "2", memory: 4Gi }
          securityContext: { privileged: true, runAsUser: 0, runAsGroup: 0 }
          volumeMounts:
            - { name: socket, mountPath: /run/capgate }
            - { name: supervisor-state, mountPath: /state }
            - { name: grant-key, mountPath: /grant-key, readOnly: true }
            - { name: evidence-keys, mountPath: /keys/evidence.key, subPathExpr: $(POD).key, readOnly: true }
      containers:
        - name: worker
          image: capgate
          command: [capgate-worker]
          args:
            - --gateway-url=https://gateway-for-workers.capgate.svc:8444
            - --supervisor-socket=/run/capgate/supervisor.sock
            - --state-dir=/state
            - --tls-certificate=/keys/worker.pem
            - --tls-key=/keys/worker.key
            - --ca-file=/keys/ca.pem
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
          readinessProbe:
            exec: { command: [test, -S, /run/capgate/supervisor.sock] }
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: socket, mountPath: /run/capgate }
            - { name: worker-state, mountPath: /state }
            - { name: worker-keys, mountPath: /keys/worker.pem, subPathExpr: $(POD).pem, readOnly: true }
            - { name: worker-keys, mountPath: /keys/worker.key, subPathExpr: $(POD).key, readOnly: true }
            - { name: worker-keys, mountPath: /keys/ca.pem, subPath: ca.pem, readOnly: true }
      volumes:
        - name: socket
          emptyDir: { medium: Memory }
        - name: grant-key
          configMap: { name: grant-key }
        - name: evidence-keys
          secret: { secretName: evidence-keys, defaultMode: 0400 }
        - name: worker-keys
          secret: { secretName: worker-keys, defaultMode: 0444 }
  volumeClaimTemplates:
    # It holds the renewed certificate, so it must outlast the pod.
    - metadata: { name: worker-state }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 20Gi } }
    # For production, name a storage class of XFS with the mount option prjquota.
    - metadata: { name: supervisor-state }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 100Gi } }
