resources: [manifests.yaml]
