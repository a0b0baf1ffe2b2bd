---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: catnap-gateway
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - catnap.dev
  resources:
  - modeldeployments
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: catnap-gateway
  namespace: catnap-system
rules:
- apiGroups:
  - ""
  resourceNames:
  - catnap-gateway
  resources:
  - secrets
  verbs:
  - list
  - watch
