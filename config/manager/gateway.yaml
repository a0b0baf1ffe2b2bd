apiVersion: apps/v1
kind: Deployment
metadata:
  name: catnap-gateway
  namespace: catnap-system
  labels: &labels
    app.kubernetes.io/name: catnap
    app.kubernetes.io/component: gateway
spec:
  replicas: 2
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels:
        app.kubernetes.io/name: catnap
        app.kubernetes.io/component: gateway
        catnap.dev/role: gateway
    spec:
      serviceAccountName: catnap-gateway
      enableServiceLinks: false
      # A gateway exits as soon as its last held or streaming request has ended.
      terminationGracePeriodSeconds: 1800
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: *labels
      volumes:
      - name: metrics-token
        secret: {secretName: catnap-metrics-token, optional: true, items: [{key: token, path: token}]}
      containers:
      - name: gateway
        image: localhost/catnap:dev
        command: [catnap, gateway]
        args:
        - --namespace=$(POD_NAMESPACE)
        - --pod-uid=$(POD_UID)
        - --metrics-token-file=/etc/catnap/metrics/token
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - name: POD_UID
          valueFrom: {fieldRef: {fieldPath: metadata.uid}}
        # Makes Go's garbage collector work harder before the container reaches its memory limit.
        - name: GOMEMLIMIT
          value: 1706MiB
        volumeMounts:
        - {name: metrics-token, mountPath: /etc/catnap/metrics, readOnly: true}
        ports:
        - {name: http, containerPort: 8000}
        - {name: control, containerPort: 9750}
        - {name: metrics, containerPort: 9751}
        livenessProbe:
          httpGet: {path: /healthz, port: control}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: control}
          timeoutSeconds: 5
          periodSeconds: 2
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          # Enough for all limits on requests at once, with garbage and the kernel's share.
          limits: {memory: 2Gi}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: catnap-gateway
  namespace: catnap-system
  labels: &labels
    app.kubernetes.io/name: catnap
    app.kubernetes.io/component: gateway
spec:
  selector: *labels
  ports:
  - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: catnap-gateway
  namespace: catnap-system
  labels: &labels
    app.kubernetes.io/name: catnap
    app.kubernetes.io/component: gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: *labels
