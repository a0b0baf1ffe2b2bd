apiVersion: v1
kind: Namespace
metadata:
  name: catnap-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
