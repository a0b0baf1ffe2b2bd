{{- /* Helm never upgrades what is in crds/, so these are templates. Deleting one would delete every object of its kind. */}}
{{- if .Values.crds.enabled }}
{{- $annotations := "\nmetadata:\n  annotations:\n" }}
{{- range $path, $_ := .Files.Glob "generated/crds/*.yaml" }}
---
{{ $.Files.Get $path | replace $annotations (print $annotations "    helm.sh/resource-policy: keep\n") }}
{{- end }}
{{- end }}
