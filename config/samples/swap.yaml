# Times the swaps between two members of the pool in pool.yaml.
apiVersion: catnap.dev/v1alpha1
kind: ModelBenchmark
metadata:
  name: a-from-b
spec:
  modelRef: {name: a}
  swap: {neighbourRef: {name: b}, iterations: 5}
  thresholds: {maxFirstTokenInSwap: 5s}
