# The operator, the gateways, each model's init container and each benchmark run this one image.
image:
  # The repository that make image pushed to. The default is for nodes that loaded the image's tarball.
  repository: localhost/catnap
  # The version that make version prints. The default is the chart's appVersion, which is dev in a source checkout.
  tag: ""
  # A digest such as sha256:…. If it is set, the tag is ignored.
  digest: ""
  # Applies to the operator and the gateways.
  pullPolicy: IfNotPresent

# Pull secrets for the operator and the gateways, as [{name: …}]. A Secret works only in its own namespace,
# so each model lists its own in spec.template.spec.imagePullSecrets. The model's benchmarks use those too.
imagePullSecrets: []

# The namespaces to serve, which must exist. Catnap then has no permissions outside them and the
# release's namespace. The default is all namespaces.
watchNamespaces: []

# Higher numbers log more, starting from 0.
logVerbosity: 0

# A line of JSON for each request. Turning it on or off replaces no model's pod.
accessLog:
  enabled: false

tracing:
  # OpenTelemetry's variables, such as {OTEL_EXPORTER_OTLP_ENDPOINT: "http://collector.tracing:4318"}. The gateways get
  # them, and so does each model that is created or updated from then on. A model's owner can read them.
  env: {}

# Limits on requests, which each gateway and each model's pod enforces. A running pod keeps the
# limits that it was created with.
requestLimits:
  maxBodyBytes: 64Mi
  # The total size of request bodies in RAM. It must be at least twice maxBodyBytes. If you raise
  # it, raise the gateway's memory limit too.
  maxHeldBytes: 512Mi
  # The requests that are being uploaded, held or answered. If you raise it, raise the gateway's
  # memory limit by 40 KiB for each.
  maxOpenRequests: 16384
  # The time that a caller has to send a request. Each 64 KiB of body adds 1s.
  sendTimeout: 10s
  # The longest that a caller may leave its answer unread.
  stallTimeout: 1m0s

cache:
  # The PersistentVolumeClaim for weights and compiled code, for models that name none. Each namespace
  # with such models needs a claim of this name. A model takes it up at the next change that replaces its pods.
  claimName: ""

operator:
  # One replica is elected leader, and the others stand by.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # By default, replicas prefer different nodes.
  topologySpreadConstraints: []

gateway:
  replicas: 2
  # The base of each model's status.url, such as that of your Ingress. The default is the gateway Service's URL.
  url: ""
  # More variables, as a container lists them: for example OTEL_EXPORTER_OTLP_HEADERS from a Secret.
  env: []
  service:
    type: ClusterIP
    annotations: {}
    loadBalancerSourceRanges: []
  # The longest that a stopping gateway waits for its held and streaming requests.
  terminationGracePeriodSeconds: 1800
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    # Enough for all of requestLimits at once, with garbage and the kernel's share.
    limits: {memory: 2Gi}
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

# The CRDs are upgraded with the release, and stay when it is uninstalled.
crds:
  enabled: true

# The ClusterRoles catnap-view and catnap-edit, which aggregate to view, edit and admin.
userRoles:
  enabled: true

# Limits what may connect to the operator and the gateways.
networkPolicy:
  enabled: false
  # NetworkPolicy peers that may send requests to the gateways. The default is anyone.
  requestsFrom: []
  # NetworkPolicy peers that may reach the metrics port. The default is anyone.
  metricsFrom: []

monitoring:
  # Serves metrics without the token of the Secret catnap-metrics-token. They name every namespace's models.
  allowAnonymous: false
  # serviceMonitor and rules need the Prometheus Operator. Set labels if your Prometheus selects by label.
  serviceMonitor:
    enabled: false
    labels: {}
    # The scrape interval. The default is Prometheus' own setting.
    interval: ""
  rules:
    enabled: false
    labels: {}
  # A ConfigMap, for Grafana's sidecar to load.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
