{{- /* The metadata of a monitoring object. Arguments: root, and the user's labels. */}}
{{- define "catnap.monitoringMetadata" -}}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- merge dict (.labels | default dict) (include "catnap.labels" .root | fromYaml) | toYaml | nindent 2 }}
{{- end }}

{{- if not .Values.monitoring.allowAnonymous }}
{{- /*
Kubernetes fills this Secret at once, with the token of an account that has no rights. A random token from the chart would change at
each sync of Argo CD. One from the operator would come too late: the Prometheus Operator drops a ServiceMonitor whose Secret is missing.
*/}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "catnap.metadata" (dict "root" $ "component" "metrics") | nindent 2 }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "catnap.metadata" (dict "root" $ "component" "metrics-token") | nindent 2 }}
  annotations: {kubernetes.io/service-account.name: catnap-metrics}
type: kubernetes.io/service-account-token
{{- end }}

{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
# Metrics have their own Service, because the gateway's Service may be public.
apiVersion: v1
kind: Service
metadata: {{- include "catnap.metadata" (dict "root" $ "component" "metrics") | nindent 2 }}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: catnap}
  ports:
  - {name: metrics, port: 9751, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: catnap
  {{- include "catnap.monitoringMetadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "catnap.selector" "metrics" | nindent 6 }}
  jobLabel: app.kubernetes.io/name
  endpoints:
  - port: metrics
    # Keeps each series' namespace label, which names the model's namespace and not Catnap's.
    honorLabels: true
    {{- if not $.Values.monitoring.allowAnonymous }}
    authorization:
      credentials: {name: catnap-metrics-token, key: token}
    {{- end }}
    {{- with .interval }}
    interval: {{ . }}
    {{- end }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.rules }}
{{- if .enabled }}
{{- $rules := $.Files.Get "files/rules.yaml" }}
{{- /* Limits the operator and gateway alerts to this release, so that a healthy release cannot hide a broken one. This needs the namespace label, which only the ServiceMonitor is sure to add. */}}
{{- if $.Values.monitoring.serviceMonitor.enabled }}
{{- $rules = regexReplaceAll `(leader_election_master_status|catnap_gateways)\{` $rules (printf "${1}{namespace=%q, " $.Release.Namespace) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: catnap
  {{- include "catnap.monitoringMetadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec: {{- $rules | nindent 2 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: catnap-dashboard
  {{- include "catnap.monitoringMetadata" (dict "root" $ "labels" .labels) | nindent 2 }}
data:
  catnap.json: | {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
