# Whoever has Kubernetes' view, edit or admin role in a namespace has these there too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: catnap-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [catnap.dev]
  resources: [modeldeployments, gpupools, modelbenchmarks, benchmarkreports]
  verbs: [get, list, watch]
- apiGroups: [catnap.dev]
  resources: [modeldeployments/scale, modeldeployments/status, gpupools/status, modelbenchmarks/status]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: catnap-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [catnap.dev]
  resources: [modeldeployments, gpupools, modelbenchmarks, benchmarkreports]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [catnap.dev]
  resources: [modeldeployments/scale]
  verbs: [get, update, patch]
