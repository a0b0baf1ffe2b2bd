resources: [namespaces.yaml]
labels:
- pairs: {pod-security.kubernetes.io/enforce: restricted}
