apiVersion: apps/v1
kind: Deployment
metadata:
  name: catnap-operator
  namespace: catnap-system
  labels: &labels
    app.kubernetes.io/name: catnap
    app.kubernetes.io/component: operator
spec:
  replicas: 2
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels:
        app.kubernetes.io/name: catnap
        app.kubernetes.io/component: operator
    spec:
      serviceAccountName: catnap-operator
      enableServiceLinks: false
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
      - name: operator
        image: localhost/catnap:dev
        command: [catnap, operator]
        args:
        - --namespace=$(POD_NAMESPACE)
        - --image=$(CATNAP_IMAGE)
        - --metrics-token-file=/etc/catnap/metrics/token
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        # The operator is mostly idle, so it spends some CPU to keep less garbage beside its caches.
        - name: GOGC
          value: "70"
        - name: CATNAP_IMAGE
          value: localhost/catnap:dev
        volumeMounts:
        - {name: metrics-token, mountPath: /etc/catnap/metrics, readOnly: true}
        ports:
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
          requests: {cpu: 50m, memory: 128Mi}
          limits: {memory: 512Mi}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: catnap-operator
  namespace: catnap-system
  labels: &labels
    app.kubernetes.io/name: catnap
    app.kubernetes.io/component: operator
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: *labels
