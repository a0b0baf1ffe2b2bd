apiVersion: v1
kind: ServiceAccount
metadata:
  name: catnap-operator
  namespace: catnap-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: catnap-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: catnap-operator}
subjects:
- {kind: ServiceAccount, name: catnap-operator, namespace: catnap-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: catnap-operator
  namespace: catnap-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: catnap-operator}
subjects:
- {kind: ServiceAccount, name: catnap-operator, namespace: catnap-system}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: catnap-gateway
  namespace: catnap-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: catnap-gateway
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: catnap-gateway}
subjects:
- {kind: ServiceAccount, name: catnap-gateway, namespace: catnap-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: catnap-gateway
  namespace: catnap-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: catnap-gateway}
subjects:
- {kind: ServiceAccount, name: catnap-gateway, namespace: catnap-system}
