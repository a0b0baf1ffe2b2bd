# Both models meet the restricted Pod Security Standard, if what Catnap adds to them does.
apiVersion: v1
kind: List
items:
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata: {name: qwen}
  spec:
    model: qwen
    sleep: {after: 1s}
    template: &restricted
      spec:
        securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
        containers:
        - name: vllm
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata: {name: pooled}
  spec:
    model: pooled
    args: [--gpu-memory-utilization=0.5]
    pool: {name: shared}
    template: *restricted
- apiVersion: catnap.dev/v1alpha1
  kind: GPUPool
  metadata: {name: shared}
  spec:
    claims: {count: 1}
