# Every value, each with other than its default.
image:
  repository: registry.example.com:5000/team/catnap
  tag: "1.10"
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000001
  pullPolicy: Always
imagePullSecrets: [{name: pull}]
watchNamespaces: [team-a, platform]
logVerbosity: 2
accessLog: {enabled: true}
tracing: {env: {OTEL_EXPORTER_OTLP_ENDPOINT: "http://$(HOST_IP):4318", OTEL_TRACES_SAMPLER_ARG: 0.5}}
requestLimits: {maxBodyBytes: 1000000, maxHeldBytes: 1.5Gi, maxOpenRequests: 1000000, sendTimeout: 3s, stallTimeout: 1m30s}
cache: {claimName: models}
operator:
  replicas: 3
  resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 2Gi}}
  podLabels: {team: operator, app.kubernetes.io/name: other}
  podAnnotations: {note: "operator: {{ yes }}"}
  priorityClassName: operator
  nodeSelector: {for: operator}
  tolerations: [{key: operator, operator: Exists}]
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: operator}]}}
  topologySpreadConstraints: [{topologyKey: operator, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
gateway:
  replicas: 4
  url: https://llm.example.com/
  env: [{name: OTEL_TRACES_SAMPLER_ARG, value: "1"}]
  service: {type: LoadBalancer, annotations: {internal: "true"}, loadBalancerSourceRanges: [192.0.2.0/24]}
  terminationGracePeriodSeconds: 60
  resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 6Gi}}
  podLabels: {team: gateway, catnap.dev/role: other}
  podAnnotations: {note: "gateway: {{ yes }}"}
  priorityClassName: gateway
  nodeSelector: {for: gateway}
  tolerations: [{key: gateway, operator: Exists}]
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: gateway}]}}
  topologySpreadConstraints: [{topologyKey: gateway, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]
crds: {enabled: false}
userRoles: {enabled: false}
networkPolicy:
  enabled: true
  requestsFrom: [{namespaceSelector: {matchLabels: {may: call}}}]
  metricsFrom: [{namespaceSelector: {matchLabels: {may: scrape}}}]
monitoring:
  serviceMonitor: {enabled: true, labels: {for: monitor}, interval: 15s}
  rules: {enabled: true, labels: {for: rules}}
  dashboard: {enabled: true, labels: {for: dashboard}}
