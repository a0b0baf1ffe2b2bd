apiVersion: catnap.dev/v1alpha1
kind: ModelDeployment
metadata:
  name: qwen
spec:
  model: Qwen/Qwen2.5-0.5B-Instruct
  servedNames: [qwen]
  sleep:
    after: 5s
