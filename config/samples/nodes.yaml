# One replica on two nodes of eight GPUs, and a benchmark of it with and without InfiniBand.
# It needs LeaderWorkerSet, a device plugin that offers rdma/ib, and two volume claims: "models",
# which both nodes can mount, and "datasets", with ShareGPT's JSON file. The pods add the
# capability IPC_LOCK, which only Pod Security's privileged level allows.
apiVersion: catnap.dev/v1alpha1
kind: ModelDeployment
metadata:
  name: deepseek
spec:
  model: deepseek-ai/DeepSeek-V2.5
  servedNames: [deepseek]
  # 0 leaves the GPUs free for the copies that the benchmark runs. Set it to 1 afterwards, to serve.
  replicas: 0
  nodes: 2
  gpus: 8
  args:
  - --tensor-parallel-size=8
  - --pipeline-parallel-size=2
  - --max-model-len=8192
  # A long timeout, because one node may take much longer than the other to read the weights.
  - --distributed-timeout-seconds=7200
  cache: {claimName: models}
  sleep: {after: 30m}
  wake: {timeout: 30m}
  template:
    spec:
      containers:
      - name: vllm
        resources: {limits: {rdma/ib: 8}}
        securityContext: {capabilities: {add: [IPC_LOCK]}}
---
apiVersion: catnap.dev/v1alpha1
kind: ModelBenchmark
metadata:
  name: deepseek-infiniband
spec:
  modelRef: {name: deepseek}
  serving:
    requests: 200
    rates: [1, 4, 16, inf]
    dataset: {shareGPT: {volume: {persistentVolumeClaim: {claimName: datasets}, path: sharegpt.json}}}
  # With NCCL_NET set, a run fails if its network is unavailable. Otherwise NCCL silently uses the other network.
  variants:
  - name: ib_tp8_pp2
    patch: {env: [{name: NCCL_NET, value: IB}]}
  - name: no_ib_tp8_pp2
    patch: {env: [{name: NCCL_NET, value: Socket}, {name: NCCL_IB_DISABLE, value: "1"}]}
