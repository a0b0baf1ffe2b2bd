{{/* Object names are fixed, because the programs find each other by name. So a namespace can have only one release. */}}

{{- define "catnap.selector" -}}
app.kubernetes.io/name: catnap
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "catnap.labels" -}}
app.kubernetes.io/name: catnap
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_." | quote }}
{{- end }}

{{/* An object's metadata. Arguments: root, component, and optionally namespace. */}}
{{- define "catnap.metadata" -}}
name: catnap-{{ .component }}
namespace: {{ .namespace | default .root.Release.Namespace | quote }}
labels:
  {{- include "catnap.labels" .root | nindent 2 }}
  app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "catnap.image" -}}
{{- with .Values.image -}}
{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}
{{- end }}
{{- end }}

{{/* Converts a quantity such as 1.5Gi to a whole number of bytes. */}}
{{- define "catnap.bytes" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 }}
{{- if kindIs "string" . }}
{{- $unit := regexFind "[A-Za-z]*$" . }}
{{- mulf (trimSuffix $unit .) (get $units $unit) | int64 }}
{{- else }}
{{- int64 . }}
{{- end }}
{{- end }}

{{/* The flags that the operator and the gateway share. */}}
{{- define "catnap.flags" -}}
{{- $body := include "catnap.bytes" .Values.requestLimits.maxBodyBytes }}
{{- $held := include "catnap.bytes" .Values.requestLimits.maxHeldBytes }}
{{- if lt (int64 $held) (mul $body 2) }}
{{- fail "requestLimits.maxHeldBytes must be at least twice requestLimits.maxBodyBytes" }}
{{- end -}}
- --max-body-bytes={{ $body }}
- --max-held-bytes={{ $held }}
{{- with .Values.requestLimits.maxOpenRequests }}
- --max-open-requests={{ int64 . }}
{{- end }}
- --send-timeout={{ .Values.requestLimits.sendTimeout }}
- --stall-timeout={{ .Values.requestLimits.stallTimeout }}
{{- if .Values.monitoring.allowAnonymous }}
- --metrics-allow-anonymous
{{- else }}
- --metrics-token-file=/etc/catnap/metrics/token
{{- end }}
{{- with .Values.watchNamespaces }}
- --watch-namespaces={{ join "," . }}
{{- end }}
{{- if (.Values.accessLog).enabled }}
- --access-log
{{- end }}
{{- with .Values.logVerbosity }}
- --verbosity={{ . }}
{{- end }}
{{- end }}
