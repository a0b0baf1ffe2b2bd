apiVersion: catnap.dev/v1alpha1
kind: BenchmarkReport
metadata:
  name: nightly-abc12
  namespace: team-a
report:
  benchmark: nightly
  spec:
    modelRef: {name: kitten}
    serving: {requests: 4, rates: [inf]}
  seed: 7
  startTime: "2026-03-01T12:00:00Z"
  completionTime: "2026-03-01T12:00:02Z"
  outcome: Complete
  runs:
  - repeat: 1
    environment: {model: acme/chaton-é, gpu: Simulated GPU, vllmVersion: 0.35.0}
    serving:
    - rate: inf
      duration: 2s
      completed: 3
      failed: 1
      requestsPerSecond: "1.5"
      ttft: {count: 3, total: 600ms, min: 100ms, mean: 200ms, p50: 200ms, p90: 280ms, p95: 290ms, p99: 298ms, max: 300ms, stdev: 816µs}
