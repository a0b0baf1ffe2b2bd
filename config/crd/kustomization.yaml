resources:
- bases/catnap.dev_modeldeployments.yaml
