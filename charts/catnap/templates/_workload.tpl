{{/* Templates that the operator and the gateway share. Each takes the arguments root and component. */}}

{{/* A pod's metadata. It also takes the argument labels. Those and the selector's labels override the user's podLabels. */}}
{{- define "catnap.podMetadata" -}}
{{- $values := get .root.Values .component -}}
labels:
  {{- merge (include "catnap.selector" .component | fromYaml) (.labels | default dict) ($values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with $values.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "catnap.podSpec" -}}
{{- $values := get .root.Values .component -}}
serviceAccountName: catnap-{{ .component }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- /* The Secret is optional, because a fault in monitoring must not stop requests. */}}
volumes:
- name: metrics-token
  secret: {secretName: catnap-metrics-token, optional: true, items: [{key: token, path: token}]}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
{{- with get $values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- if not $values.topologySpreadConstraints }}
topologySpreadConstraints:
- topologyKey: kubernetes.io/hostname
  maxSkew: 1
  whenUnsatisfiable: ScheduleAnyway
  labelSelector:
    matchLabels: {{- include "catnap.selector" .component | nindent 6 }}
{{- end }}
{{- end }}

{{- define "catnap.container" -}}
name: {{ .component }}
image: {{ include "catnap.image" .root | quote }}
imagePullPolicy: {{ .root.Values.image.pullPolicy }}
command: [catnap, {{ .component }}]
volumeMounts:
- {name: metrics-token, mountPath: /etc/catnap/metrics, readOnly: true}
livenessProbe:
  httpGet: {path: /healthz, port: control}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: control}
  timeoutSeconds: 5
  periodSeconds: 2
resources: {{- (get .root.Values .component).resources | default dict | toYaml | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "catnap.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "catnap.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "catnap.selector" .component | nindent 6 }}
{{- end }}
