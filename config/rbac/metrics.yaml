# Kubernetes fills this Secret with the token that opens port 9751. The account has no rights.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: catnap-metrics
  namespace: catnap-system
---
apiVersion: v1
kind: Secret
metadata:
  name: catnap-metrics-token
  namespace: catnap-system
  annotations: {kubernetes.io/service-account.name: catnap-metrics}
type: kubernetes.io/service-account-token
