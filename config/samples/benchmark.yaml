apiVersion: catnap.dev/v1alpha1
kind: ModelBenchmark
metadata:
  name: qwen
spec:
  modelRef: {name: qwen}
  sleep: {iterations: 3}
  serving:
    requests: 20
    rates: [8, inf]
    dataset:
      random: {inputTokens: 128, outputTokens: 32}
