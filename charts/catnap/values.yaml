# The operator, the gateways, each model's init container and each benchmark run this one image.
image:
  # Where you pushed it with make image. The default suits nodes that have loaded its tarball.
  repository: localhost/catnap
  # What make version prints. The default is the chart's appVersion, which in the source is dev.
  tag: ""
  # sha256:…, which wins over the tag.
  digest: ""
  # For the operator and the gateways.
  pullPolicy: IfNotPresent

# For the operator and the gateways, as [{name: …}]. A Secret works only in its own namespace, so
# a model names its own in spec.template.spec.imagePullSecrets, which its benchmarks use too.
imagePullSecrets: []

# Serve only these namespaces, which must exist, and hold no right outside them and the release's.
# The default is all.
watchNamespaces: []

# 0 is the least.
logVerbosity: 0

# What each gateway and each model's pod lets callers do. A running pod keeps those that it was made with.
requestLimits:
  maxBodyBytes: 64Mi
  # All bodies in memory; at least twice maxBodyBytes. Raise the gateway's memory limit with it.
  maxHeldBytes: 512Mi
  # To send a request, plus 1s for each 64 KiB.
  sendTimeout: 10s
  # To leave an answer unread.
  stallTimeout: 1m0s

operator:
  # One leads, and the others stand by.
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
  # The default prefers different nodes.
  topologySpreadConstraints: []

gateway:
  replicas: 2
  # The base of each model's status.url, such as that of your Ingress. The default is the Service's.
  url: ""
  service:
    type: ClusterIP
    annotations: {}
    loadBalancerSourceRanges: []
  # The longest that a stopping gateway waits for its held and streaming requests.
  terminationGracePeriodSeconds: 1800
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    # Room for maxHeldBytes, its garbage, and thousands of open streams.
    limits: {memory: 1536Mi}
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
  # Those that may read metrics. The default is anyone.
  metricsFrom: []

monitoring:
  # This and the rules need the Prometheus Operator, which may select them by their labels.
  serviceMonitor:
    enabled: false
    labels: {}
    # The default is Prometheus' own.
    interval: ""
  rules:
    enabled: false
    labels: {}
  # A ConfigMap, for Grafana's sidecar to load.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
