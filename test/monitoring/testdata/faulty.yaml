apiVersion: catnap.dev/v1alpha1
kind: ModelDeployment
metadata: {name: crashing}
spec:
  model: crashing
  env: [{name: SIM_ENGINE, value: '{"startError": "ValueError: no such model"}'}]
---
apiVersion: catnap.dev/v1alpha1
kind: ModelDeployment
metadata: {name: unschedulable}
spec:
  model: unschedulable
  wake: {timeout: 1s}
  template: {spec: {nodeSelector: {node: none}, containers: [{name: vllm}]}}
---
apiVersion: catnap.dev/v1alpha1
kind: ModelDeployment
metadata: {name: defective}
spec:
  model: defective
  env: [{name: SIM_ENGINE, value: '{"version": "0.14.1"}'}]
---
apiVersion: catnap.dev/v1alpha1
kind: GPUPool
metadata: {name: small}
spec: {claims: {count: 1}, headroom: 4Gi}
---
apiVersion: catnap.dev/v1alpha1
kind: ModelDeployment
metadata: {name: oversized}
spec: {model: oversized, args: [--gpu-memory-utilization=0.9], pool: {name: small}}
---
# A gateway that is ready, and that nothing answers for.
apiVersion: v1
kind: Pod
metadata:
  name: deaf
  namespace: catnap-system
  labels: {catnap.dev/role: gateway}
spec:
  terminationGracePeriodSeconds: 0
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
  - name: deaf
    image: any
    command: [sleep, "600"]
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
