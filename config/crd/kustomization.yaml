resources:
- bases/catnap.dev_modeldeployments.yaml
- bases/catnap.dev_gpupools.yaml
- bases/catnap.dev_modelbenchmarks.yaml
- bases/catnap.dev_benchmarkreports.yaml
