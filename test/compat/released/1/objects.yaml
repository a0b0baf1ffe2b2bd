# The engine, the GPU and so every figure here are simulated.
apiVersion: v1
items:
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelDeployment","metadata":{"annotations":{},"name":"a","namespace":"default"},"spec":{"args":["--gpu-memory-utilization=0.5","--max-model-len=4096"],"model":"Qwen/Qwen2.5-0.5B-Instruct","pool":{"name":"shared"},"servedNames":["a"]}}
    creationTimestamp: "2026-12-25T15:57:16Z"
    generation: 1
    name: a
    namespace: default
    resourceVersion: "501"
    uid: d84fc981-f2c9-4162-b36c-238535ad5933
  spec:
    args:
    - --gpu-memory-utilization=0.5
    - --max-model-len=4096
    command:
    - vllm
    - serve
    exposure: Gateway
    model: Qwen/Qwen2.5-0.5B-Instruct
    nodes: 1
    pool:
      name: shared
    replicas: 1
    servedNames:
    - a
    sleep:
      after: 5m
      level: 1
      mode: Auto
    wake:
      check: Auto
      maxHeld: 1024
      timeout: 10m
  status:
    awakeReplicas: 1
    callerWait:
      count: 2
      last: 1.141s
      max: 1.141s
    coldStart: 267.4ms
    conditions:
    - lastTransitionTime: "2026-12-25T15:57:20Z"
      message: 1 of 1 replicas are ready
      observedGeneration: 1
      reason: Serving
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-25T15:57:26Z"
      message: 1 of 1 replicas are awake
      observedGeneration: 1
      reason: Awake
      status: "False"
      type: Sleeping
    gatewayPort: 20314
    memory:
      awake: 4Gi
      freed: 2166Mi
      freedPercent: "52.9"
      gpu: Simulated GPU
      hostRAM: 12Mi
      measuredAt: "2026-12-25T15:57:24Z"
      sleeping: 1930Mi
      source: NVMLProcess
      total: 8Gi
      weights: 942Mi
    observedGeneration: 1
    phase: Awake
    pods: 1
    replicaStatuses:
    - cursor: gyrkwdrrmc/7
      phase: Awake
      pod: a-0-6844cfb94f-4cwk5
    replicas: 1
    revision: 6bd26bd174
    selector: catnap.dev/model=a,catnap.dev/role=model
    servedNames:
    - a
    serviceName: a
    serving:
      meanE2E: 39.6ms
      meanTTFT: 21ms
      requests: 4
    sleep:
      count: 2
      total: 3.191s
    url: http://catnap-gateway.catnap-system/default/v1
    vllmVersion: 0.35.0+simulated
    wake:
      count: 2
      last: 103.4ms
      max: 104.7ms
      mean: 104.1ms
      min: 103.4ms
      p50: 104.1ms
      p95: 104.6ms
      recent:
      - 104.7ms
      - 103.4ms
      stdev: 919µs
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelDeployment","metadata":{"annotations":{},"name":"b","namespace":"default"},"spec":{"args":["--gpu-memory-utilization=0.5","--max-model-len=4096"],"model":"HuggingFaceTB/SmolLM2-360M-Instruct","pool":{"name":"shared"},"servedNames":["b"]}}
    creationTimestamp: "2026-12-25T15:57:16Z"
    generation: 1
    name: b
    namespace: default
    resourceVersion: "494"
    uid: 0791d0c1-3443-45d5-bb32-6002303d52c1
  spec:
    args:
    - --gpu-memory-utilization=0.5
    - --max-model-len=4096
    command:
    - vllm
    - serve
    exposure: Gateway
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    nodes: 1
    pool:
      name: shared
    replicas: 1
    servedNames:
    - b
    sleep:
      after: 5m
      level: 1
      mode: Auto
    wake:
      check: Auto
      maxHeld: 1024
      timeout: 10m
  status:
    awakeReplicas: 0
    callerWait:
      count: 1
      last: 1.191s
      max: 1.191s
    coldStart: 267.5ms
    conditions:
    - lastTransitionTime: "2026-12-25T15:57:22Z"
      message: 1 of 1 replicas are ready
      observedGeneration: 1
      reason: Serving
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-25T15:57:26Z"
      message: The next request wakes the model, in its turn. Its GPU memory is lent
        to its pool
      observedGeneration: 1
      reason: Idle
      status: "True"
      type: Sleeping
    gatewayPort: 26653
    memory:
      awake: 4Gi
      freed: 2166Mi
      freedPercent: "52.9"
      gpu: Simulated GPU
      hostRAM: 12Mi
      measuredAt: "2026-12-25T15:57:26Z"
      sleeping: 1930Mi
      source: NVMLProcess
      total: 8Gi
      weights: 942Mi
    observedGeneration: 1
    phase: Sleeping
    pods: 1
    replicaStatuses:
    - cursor: ps5eldt3ky/6
      freed: 2166Mi
      phase: Sleeping
      pod: b-0-8557c7675d-v9cfc
    replicas: 1
    revision: ca93a7511c
    selector: catnap.dev/model=b,catnap.dev/role=model
    servedNames:
    - b
    serviceName: b
    serving:
      meanE2E: 38.6ms
      meanTTFT: 20.3ms
      requests: 3
    sleep:
      count: 1
      total: 1.277s
    sleepingSince: "2026-12-25T15:57:26Z"
    url: http://catnap-gateway.catnap-system/default/v1
    vllmVersion: 0.35.0+simulated
    wake:
      count: 1
      last: 105.2ms
      max: 105.2ms
      mean: 105.2ms
      min: 105.2ms
      p50: 105.2ms
      p95: 105.2ms
      recent:
      - 105.2ms
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelDeployment","metadata":{"annotations":{},"name":"c","namespace":"default"},"spec":{"args":["--gpu-memory-utilization=0.5","--max-model-len=4096"],"model":"Qwen/Qwen3-0.6B","pool":{"name":"shared"},"servedNames":["c"]}}
    creationTimestamp: "2026-12-25T15:57:16Z"
    generation: 1
    name: c
    namespace: default
    resourceVersion: "456"
    uid: 95026564-5043-403d-ba35-3b79b4e32040
  spec:
    args:
    - --gpu-memory-utilization=0.5
    - --max-model-len=4096
    command:
    - vllm
    - serve
    exposure: Gateway
    model: Qwen/Qwen3-0.6B
    nodes: 1
    pool:
      name: shared
    replicas: 1
    servedNames:
    - c
    sleep:
      after: 5m
      level: 1
      mode: Auto
    wake:
      check: Auto
      maxHeld: 1024
      timeout: 10m
  status:
    awakeReplicas: 0
    coldStart: 341ms
    conditions:
    - lastTransitionTime: "2026-12-25T15:57:19Z"
      message: 1 of 1 replicas are ready
      observedGeneration: 1
      reason: Serving
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-25T15:57:20Z"
      message: The next request wakes the model, in its turn. Its GPU memory is lent
        to its pool
      observedGeneration: 1
      reason: Idle
      status: "True"
      type: Sleeping
    gatewayPort: 27715
    memory:
      awake: 4Gi
      freed: 2166Mi
      freedPercent: "52.9"
      gpu: Simulated GPU
      hostRAM: 12Mi
      measuredAt: "2026-12-25T15:57:20Z"
      sleeping: 1930Mi
      source: NVMLProcess
      total: 8Gi
      weights: 942Mi
    observedGeneration: 1
    phase: Sleeping
    pods: 1
    replicaStatuses:
    - cursor: s4jyo57rzq/3
      freed: 2166Mi
      phase: Sleeping
      pod: c-0-66764f854c-grzgl
    replicas: 1
    revision: 7678a48066
    selector: catnap.dev/model=c,catnap.dev/role=model
    servedNames:
    - c
    serviceName: c
    serving:
      meanE2E: 39ms
      meanTTFT: 23.7ms
      requests: 1
    sleepingSince: "2026-12-25T15:57:20Z"
    url: http://catnap-gateway.catnap-system/default/v1
    vllmVersion: 0.35.0+simulated
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelDeployment","metadata":{"annotations":{},"name":"deepseek","namespace":"default"},"spec":{"args":["--tensor-parallel-size=8","--pipeline-parallel-size=2","--max-model-len=8192","--distributed-timeout-seconds=7200"],"gpus":8,"model":"deepseek-ai/DeepSeek-V2.5","nodes":2,"replicas":0,"servedNames":["deepseek"],"sleep":{"after":"30m"},"template":{"spec":{"containers":[{"env":[{"name":"HF_HOME","value":"/models"}],"name":"vllm","resources":{"limits":{"rdma/ib":8}},"securityContext":{"capabilities":{"add":["IPC_LOCK"]}},"volumeMounts":[{"mountPath":"/models","name":"models"}]}],"volumes":[{"name":"models","persistentVolumeClaim":{"claimName":"models"}}]}},"wake":{"timeout":"30m"}}}
    creationTimestamp: "2026-12-25T15:57:56Z"
    generation: 1
    name: deepseek
    namespace: default
    resourceVersion: "740"
    uid: dfe46879-d3ba-413f-afe1-8b8630d6b18d
  spec:
    args:
    - --tensor-parallel-size=8
    - --pipeline-parallel-size=2
    - --max-model-len=8192
    - --distributed-timeout-seconds=7200
    command:
    - vllm
    - serve
    exposure: Gateway
    gpus: 8
    model: deepseek-ai/DeepSeek-V2.5
    nodes: 2
    replicas: 0
    servedNames:
    - deepseek
    sleep:
      after: 30m
      level: 1
      mode: Auto
    template:
      spec:
        containers:
        - env:
          - name: HF_HOME
            value: /models
          name: vllm
          resources:
            limits:
              rdma/ib: 8
          securityContext:
            capabilities:
              add:
              - IPC_LOCK
          volumeMounts:
          - mountPath: /models
            name: models
        volumes:
        - name: models
          persistentVolumeClaim:
            claimName: models
    wake:
      check: Auto
      maxHeld: 1024
      timeout: 30m
  status:
    awakeReplicas: 0
    conditions:
    - lastTransitionTime: "2026-12-25T15:57:56Z"
      message: spec.replicas is 0, so there is no pod and requests are refused
      observedGeneration: 1
      reason: Stopped
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-25T15:57:56Z"
      message: 0 of 0 replicas are awake
      observedGeneration: 1
      reason: ScaledToZero
      status: "False"
      type: Sleeping
    gatewayPort: 20789
    observedGeneration: 1
    phase: ScaledToZero
    pods: 0
    replicas: 0
    revision: 5617613e4a
    selector: catnap.dev/model=deepseek,catnap.dev/role=model
    servedNames:
    - deepseek
    serviceName: deepseek
    url: http://catnap-gateway.catnap-system/default/v1
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata:
    annotations:
      catnap.dev/sleep-requested-at: "2026-12-25T15:58:00.417932499Z"
      catnap.dev/wake-requested-at: "2026-12-25T15:57:59.492544244Z"
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelDeployment","metadata":{"annotations":{},"name":"qwen","namespace":"default"},"spec":{"adapters":[{"name":"sql","path":"/adapters/sql"}],"apiKeySecretRef":{"key":"qwen","name":"keys"},"args":["--max-model-len=4096","--enable-lora"],"autoscaling":{"maxReplicas":2,"targetConcurrency":32},"env":[{"name":"TZ","value":"UTC"}],"gpus":1,"image":"vllm/vllm-openai:v0.35.0","model":"Qwen/Qwen2.5-0.5B-Instruct","servedNames":["qwen"],"sleep":{"after":"1s","level":2,"scaleToZeroAfter":"12s","schedules":[{"cron":"0 8 * * 1-5","duration":"1h","minAwakeReplicas":1,"timeZone":"Europe/Paris"}]},"template":{"metadata":{"labels":{"team":"search"}},"spec":{"containers":[{"name":"vllm","resources":{"limits":{"memory":"16Gi"}}}],"tolerations":[{"key":"nvidia.com/gpu","operator":"Exists"}]}},"wake":{"check":"Always","keepAliveInterval":"15s","maxHeld":64,"timeout":"5m"}}}
    creationTimestamp: "2026-12-25T15:57:16Z"
    generation: 1
    name: qwen
    namespace: default
    resourceVersion: "788"
    uid: 06fc9fb5-fee5-4033-8a48-ab737a09c260
  spec:
    adapters:
    - name: sql
      path: /adapters/sql
    apiKeySecretRef:
      key: qwen
      name: keys
    args:
    - --max-model-len=4096
    - --enable-lora
    autoscaling:
      maxReplicas: 2
      targetConcurrency: 32
    command:
    - vllm
    - serve
    env:
    - name: TZ
      value: UTC
    exposure: Gateway
    gpus: 1
    image: vllm/vllm-openai:v0.35.0
    model: Qwen/Qwen2.5-0.5B-Instruct
    nodes: 1
    replicas: 1
    servedNames:
    - qwen
    sleep:
      after: 1s
      level: 2
      mode: Auto
      scaleToZeroAfter: 12s
      schedules:
      - cron: 0 8 * * 1-5
        duration: 1h
        minAwakeReplicas: 1
        timeZone: Europe/Paris
    template:
      metadata:
        labels:
          team: search
      spec:
        containers:
        - name: vllm
          resources:
            limits:
              memory: 16Gi
        tolerations:
        - key: nvidia.com/gpu
          operator: Exists
    wake:
      check: Always
      keepAliveInterval: 15s
      maxHeld: 64
      timeout: 5m
  status:
    awakeReplicas: 0
    coldStart: 270.3ms
    conditions:
    - lastTransitionTime: "2026-12-25T15:57:58Z"
      message: 1 of 1 replicas are ready
      observedGeneration: 1
      reason: Serving
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-25T15:58:01Z"
      message: The next request wakes the model. Its pods keep their GPUs in Kubernetes'
        count
      observedGeneration: 1
      reason: Idle
      status: "True"
      type: Sleeping
    gatewayPort: 20399
    lastHandledSleepRequest: "2026-12-25T15:58:00.417932499Z"
    lastHandledWakeRequest: "2026-12-25T15:57:59.492544244Z"
    memory:
      awake: 7202Mi
      freed: 5272Mi
      freedPercent: "73.2"
      gpu: Simulated GPU
      hostRAM: 13Mi
      measuredAt: "2026-12-25T15:58:00Z"
      sleeping: 1930Mi
      source: NVMLProcess
      total: 8Gi
      weights: 942Mi
    observedGeneration: 1
    phase: Sleeping
    pods: 1
    replicaStatuses:
    - cursor: nd42gyasmr/4
      freed: 5272Mi
      phase: Sleeping
      pod: qwen-0-774dcf474d-75mkg
    replicas: 1
    revision: a6e6f91498
    selector: catnap.dev/model=qwen,catnap.dev/role=model
    servedNames:
    - qwen
    - sql
    serviceName: qwen
    serving:
      meanE2E: 40.5ms
      meanTTFT: 21ms
      requests: 5
    sleep:
      count: 3
      total: 28.818s
    sleepingSince: "2026-12-25T15:58:00Z"
    url: http://catnap-gateway.catnap-system/default/v1
    vllmVersion: 0.35.0+simulated
    wake:
      count: 1
      last: 280.3ms
      max: 280.3ms
      mean: 280.3ms
      min: 280.3ms
      p50: 280.3ms
      p95: 280.3ms
      recent:
      - 280.3ms
- apiVersion: catnap.dev/v1alpha1
  kind: GPUPool
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"GPUPool","metadata":{"annotations":{},"name":"shared","namespace":"default"},"spec":{"claims":{"count":1},"headroom":"128Mi","maxWait":"5s","minAwakeTime":"1s"}}
    creationTimestamp: "2026-12-25T15:57:16Z"
    generation: 1
    name: shared
    namespace: default
    resourceVersion: "497"
    uid: 95dc0b4e-83ea-4bfe-ae31-e145c2b0cab8
  spec:
    claims:
      count: 1
      deviceClassName: gpu.nvidia.com
      gpusPerClaim: 1
    drainTimeout: 5m
    headroom: 128Mi
    maxWait: 5s
    minAwakeTime: 1s
  status:
    awake: 1
    conditions:
    - lastTransitionTime: "2026-12-25T15:57:16Z"
      message: 'Pods: 3, GPUs: 1'
      observedGeneration: 1
      reason: Arbitrating
      status: "True"
      type: Ready
    gpus:
    - claim: shared-0-613d1
      free: 236Mi
      members:
      - holds: 4Gi
        model: a
        needs: 4Gi
        pod: a-0-6844cfb94f-4cwk5
        state: Awake
      - holds: 1930Mi
        model: b
        needs: 4Gi
        pod: b-0-8557c7675d-v9cfc
        state: Asleep
      - holds: 1930Mi
        model: c
        needs: 4Gi
        pod: c-0-66764f854c-grzgl
        state: Asleep
      name: Simulated GPU
      node: simulated
      total: 8Gi
      unexplained: "0"
      uuid: GPU-8febd8cd-7ba4-4dcd-8701-f204ffaf345b
    gpusSaved: 2
    members: 3
    observedGeneration: 1
    swaps: 5
    waiting: 0
- apiVersion: catnap.dev/v1alpha1
  kind: ModelBenchmark
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelBenchmark","metadata":{"annotations":{},"name":"deepseek-infiniband","namespace":"default"},"spec":{"modelRef":{"name":"deepseek"},"serving":{"dataset":{"shareGPT":{"volume":{"path":"sharegpt.json","persistentVolumeClaim":{"claimName":"datasets"}}}},"rates":[1,4,16,"inf"],"requests":200},"variants":[{"name":"ib_tp8_pp2","patch":{"env":[{"name":"NCCL_NET","value":"IB"}]}},{"name":"no_ib_tp8_pp2","patch":{"env":[{"name":"NCCL_NET","value":"Socket"},{"name":"NCCL_IB_DISABLE","value":"1"}]}}]}}
    creationTimestamp: "2026-12-25T15:57:56Z"
    generation: 1
    name: deepseek-infiniband
    namespace: default
    resourceVersion: "768"
    uid: ef422d5e-f3a1-466c-8ff1-413af730122a
  spec:
    modelRef:
      name: deepseek
    repeats: 1
    serving:
      burstiness: 1
      dataset:
        shareGPT:
          volume:
            path: sharegpt.json
            persistentVolumeClaim:
              claimName: datasets
      rates:
      - 1
      - 4
      - 16
      - inf
      requests: 200
    variants:
    - name: ib_tp8_pp2
      patch:
        env:
        - name: NCCL_NET
          value: IB
    - name: no_ib_tp8_pp2
      patch:
        env:
        - name: NCCL_NET
          value: Socket
        - name: NCCL_IB_DISABLE
          value: "1"
  status:
    conditions:
    - lastTransitionTime: "2026-12-25T15:57:56Z"
      message: 'waiting for the runner: its pod is not scheduled: 0/1 nodes are available:
        persistentvolumeclaim "datasets" not found. not found'
      observedGeneration: 1
      reason: Running
      status: "True"
      type: Reconciling
    observedGeneration: 1
    phase: Running
    progress: 'waiting for the runner: its pod is not scheduled: 0/1 nodes are available:
      persistentvolumeclaim "datasets" not found. not found'
    startTime: "2026-12-25T15:57:56Z"
- apiVersion: catnap.dev/v1alpha1
  kind: ModelBenchmark
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelBenchmark","metadata":{"annotations":{},"name":"qwen","namespace":"default"},"spec":{"modelRef":{"name":"qwen"},"phases":{"inputTokens":32,"iterations":2,"outputTokens":8},"serving":{"dataset":{"random":{"inputTokens":32,"outputTokens":8}},"goodput":{"ttft":"1s"},"rates":["2.5","inf"],"requests":4},"sleep":{"iterations":2},"thresholds":{"maxFailedPercent":0,"maxWake":"1m","minFreedPercent":70},"variants":[{"name":"plain","patch":{}},{"name":"level_1","patch":{"sleep":{"level":1}}}]}}
    creationTimestamp: "2026-12-25T15:57:33Z"
    generation: 1
    name: qwen
    namespace: default
    resourceVersion: "707"
    uid: 1c361f47-601c-4f38-a650-216a39e85761
  spec:
    modelRef:
      name: qwen
    phases:
      batchSize: 1
      inputTokens: 32
      iterations: 2
      outputTokens: 8
    repeats: 1
    serving:
      burstiness: 1
      dataset:
        random:
          inputTokens: 32
          outputTokens: 8
      goodput:
        ttft: 1s
      rates:
      - "2.5"
      - inf
      requests: 4
    sleep:
      iterations: 2
    thresholds:
      maxFailedPercent: 0
      maxWake: 1m
      minFreedPercent: 70
    variants:
    - name: plain
      patch: {}
    - name: level_1
      patch:
        sleep:
          level: 1
  status:
    completionTime: "2026-12-25T15:57:55Z"
    conditions:
    - lastTransitionTime: "2026-12-25T15:57:55Z"
      message: 'Read it with: kubectl catnap report qwen-8005de72'
      observedGeneration: 1
      reason: ReportWritten
      status: "True"
      type: Complete
    - lastTransitionTime: "2026-12-25T15:57:55Z"
      message: Every threshold holds
      observedGeneration: 1
      reason: ThresholdsMet
      status: "True"
      type: Passed
    latestReport: qwen-8005de72
    observedGeneration: 1
    phase: Complete
    startTime: "2026-12-25T15:57:33Z"
    summary:
      decodeTokensPerSecond: "195.5"
      freed: 5272Mi
      gpu: Simulated GPU
      meanWake: 257.2ms
      medianTTFT: 26.8ms
      outputTokensPerSecond: "538.9"
      rate: inf
- apiVersion: catnap.dev/v1alpha1
  kind: BenchmarkReport
  metadata:
    creationTimestamp: "2026-12-25T15:57:55Z"
    generation: 1
    labels:
      catnap.dev/benchmark: qwen
    name: qwen-8005de72
    namespace: default
    resourceVersion: "706"
    uid: 163231af-95de-45dc-b2dc-78c79780c2d5
  report:
    benchmark: qwen
    completionTime: "2026-12-25T15:57:55Z"
    outcome: Complete
    runs:
    - environment:
        gpu: Simulated GPU
        gpus: 1
        image: vllm/vllm-openai:v0.35.0
        model: Qwen/Qwen2.5-0.5B-Instruct
        node: simulated
        otherGPUMemory: "0"
        otherRequests: 0
        vllmVersion: 0.35.0+simulated
      phases:
        decode:
          latency:
            count: 2
            max: 38.179322ms
            mean: 35.802474ms
            min: 33.425627ms
            p50: 35.802474ms
            p90: 37.703952ms
            p95: 37.941637ms
            p99: 38.131785ms
            stdev: 2.376847ms
            total: 71.604949ms
          memory:
            maxGlobalVRAM: 7202Mi
            maxProcessVRAM: 7202Mi
            maxRAM: 13904Ki
          throughput: "195.517212"
        loadModel:
          latency:
            count: 1
            max: 201.935ms
            mean: 201.935ms
            min: 201.935ms
            p50: 201.935ms
            p90: 201.935ms
            p95: 201.935ms
            p99: 201.935ms
            stdev: 0s
            total: 201.935ms
          memory:
            maxGlobalVRAM: 7202Mi
            maxProcessVRAM: 7202Mi
            maxRAM: 12112Ki
        perToken:
          latency:
            count: 14
            max: 14.380525ms
            mean: 5.114639ms
            min: 1.777473ms
            p50: 3.867231ms
            p90: 10.258516ms
            p95: 12.52334ms
            p99: 14.009088ms
            stdev: 3.572928ms
            total: 71.604949ms
        prefill:
          latency:
            count: 2
            max: 35.953247ms
            mean: 33.002559ms
            min: 30.051871ms
            p50: 33.002559ms
            p90: 35.363109ms
            p95: 35.658178ms
            p99: 35.894233ms
            stdev: 2.950688ms
            total: 66.005118ms
          memory:
            maxGlobalVRAM: 7202Mi
            maxProcessVRAM: 7202Mi
            maxRAM: 13904Ki
          throughput: "30.3006806"
      repeat: 1
      serving:
      - completed: 4
        duration: 1.647145626s
        e2e:
          count: 4
          max: 47.162676ms
          mean: 44.707695ms
          min: 41.30379ms
          p50: 45.182157ms
          p90: 46.878414ms
          p95: 47.020545ms
          p99: 47.134249ms
          stdev: 2.247099ms
          total: 178.83078ms
        failed: 0
        goodRequestsPerSecond: "2.42844345"
        inputTokens: 128
        itl:
          count: 28
          max: 5.637571ms
          mean: 2.878645ms
          min: 1.031905ms
          p50: 2.493135ms
          p90: 4.397418ms
          p95: 4.880976ms
          p99: 5.450915ms
          stdev: 1.014316ms
          total: 80.602069ms
        lateness:
          count: 4
          max: 1.418831ms
          mean: 893.891µs
          min: 389.011µs
          p50: 883.862µs
          p90: 1.264016ms
          p95: 1.341423ms
          p99: 1.403349ms
          stdev: 364.48µs
          total: 3.575567ms
        outputTokens: 32
        outputTokensPerSecond: "19.4275476"
        rate: "2.5"
        requestsPerSecond: "2.42844345"
        totalTokensPerSecond: "97.1377378"
        tpot:
          count: 4
          max: 3.066364ms
          mean: 2.878645ms
          min: 2.707189ms
          p50: 2.870513ms
          p90: 3.026923ms
          p95: 3.046643ms
          p99: 3.062419ms
          stdev: 135.146µs
          total: 11.51458ms
        ttft:
          count: 4
          max: 26.618403ms
          mean: 24.557177ms
          min: 22.353466ms
          p50: 24.628421ms
          p90: 26.604546ms
          p95: 26.611474ms
          p99: 26.617017ms
          stdev: 2.041557ms
          total: 98.228711ms
      - completed: 4
        duration: 59.381748ms
        e2e:
          count: 4
          max: 58.404606ms
          mean: 55.334163ms
          min: 52.906566ms
          p50: 55.012741ms
          p90: 57.394826ms
          p95: 57.899716ms
          p99: 58.303628ms
          stdev: 1.97033ms
          total: 221.336654ms
        failed: 0
        goodRequestsPerSecond: "67.3607655"
        inputTokens: 128
        itl:
          count: 28
          max: 11.495745ms
          mean: 4.00288ms
          min: 872ns
          p50: 2.688021ms
          p90: 11.399573ms
          p95: 11.452996ms
          p99: 11.49143ms
          stdev: 3.512157ms
          total: 112.080665ms
        lateness:
          count: 4
          max: 926.597µs
          mean: 378.797µs
          min: 104.335µs
          p50: 242.129µs
          p90: 724.639µs
          p95: 825.618µs
          p99: 906.401µs
          stdev: 321.335µs
          total: 1.51519ms
        outputTokens: 32
        outputTokensPerSecond: "538.886124"
        rate: inf
        requestsPerSecond: "67.3607655"
        totalTokensPerSecond: "2694.43062"
        tpot:
          count: 4
          max: 4.774837ms
          mean: 4.00288ms
          min: 3.48246ms
          p50: 3.877112ms
          p90: 4.515385ms
          p95: 4.645111ms
          p99: 4.748891ms
          stdev: 474.487µs
          total: 16.011522ms
        ttft:
          count: 4
          max: 30.661455ms
          mean: 27.313997ms
          min: 24.980742ms
          p50: 26.806896ms
          p90: 29.886186ms
          p95: 30.27382ms
          p99: 30.583928ms
          stdev: 2.257838ms
          total: 109.255989ms
      sleep:
        coldStart: 654.528808ms
        cycles:
        - firstToken: 381.92514ms
          sleep: 130.515604ms
          sleeping: 1930Mi
          wake: 247.380311ms
        - firstToken: 458.483487ms
          sleep: 131.52138ms
          sleeping: 1930Mi
          wake: 266.95187ms
        firstToken:
          count: 2
          max: 458.483487ms
          mean: 420.204313ms
          min: 381.92514ms
          p50: 420.204313ms
          p90: 450.827652ms
          p95: 454.655569ms
          p99: 457.717903ms
          stdev: 54.134926ms
          total: 840.408627ms
        level: 2
        memory:
          awake: 7202Mi
          freed: 5272Mi
          freedPercent: "73.2"
          gpu: Simulated GPU
          hostRAM: 13136Ki
          measuredAt: "2026-12-25T15:57:39Z"
          sleeping: 1930Mi
          source: NVMLProcess
          total: 8Gi
          weights: "987842478"
        sameAnswer: true
        serving:
          meanE2E: 50.467633ms
          meanTTFT: 21.81836ms
          requests: 6
        sleepingGrowth: "0"
        wake:
          count: 2
          max: 266.95187ms
          mean: 257.16609ms
          min: 247.380311ms
          p50: 257.16609ms
          p90: 264.994714ms
          p95: 265.973292ms
          p99: 266.756154ms
          stdev: 13.839182ms
          total: 514.332181ms
      variant: plain
    - environment:
        gpu: Simulated GPU
        gpus: 1
        image: vllm/vllm-openai:v0.35.0
        model: Qwen/Qwen2.5-0.5B-Instruct
        node: simulated
        otherGPUMemory: "0"
        otherRequests: 0
        vllmVersion: 0.35.0+simulated
      phases:
        decode:
          latency:
            count: 2
            max: 45.481804ms
            mean: 34.926467ms
            min: 24.37113ms
            p50: 34.926467ms
            p90: 43.370736ms
            p95: 44.42627ms
            p99: 45.270697ms
            stdev: 10.555337ms
            total: 69.852934ms
          memory:
            maxGlobalVRAM: 7202Mi
            maxProcessVRAM: 7202Mi
            maxRAM: 13776Ki
          throughput: "200.421073"
        loadModel:
          latency:
            count: 1
            max: 201.241ms
            mean: 201.241ms
            min: 201.241ms
            p50: 201.241ms
            p90: 201.241ms
            p95: 201.241ms
            p99: 201.241ms
            stdev: 0s
            total: 201.241ms
          memory:
            maxGlobalVRAM: 7202Mi
            maxProcessVRAM: 7202Mi
            maxRAM: 12112Ki
        perToken:
          latency:
            count: 14
            max: 13.356936ms
            mean: 4.989495ms
            min: 1.643µs
            p50: 2.396173ms
            p90: 11.324488ms
            p95: 12.181416ms
            p99: 13.121832ms
            stdev: 4.580516ms
            total: 69.852934ms
        prefill:
          latency:
            count: 2
            max: 32.836582ms
            mean: 30.892527ms
            min: 28.948473ms
            p50: 30.892527ms
            p90: 32.447771ms
            p95: 32.642176ms
            p99: 32.7977ms
            stdev: 1.944054ms
            total: 61.785055ms
          memory:
            maxGlobalVRAM: 7202Mi
            maxProcessVRAM: 7202Mi
            maxRAM: 13776Ki
          throughput: "32.3702876"
      repeat: 1
      serving:
      - completed: 4
        duration: 1.652658894s
        e2e:
          count: 4
          max: 47.779934ms
          mean: 43.845922ms
          min: 40.029351ms
          p50: 43.787202ms
          p90: 47.192031ms
          p95: 47.485982ms
          p99: 47.721143ms
          stdev: 3.095004ms
          total: 175.383689ms
        failed: 0
        goodRequestsPerSecond: "2.42034216"
        inputTokens: 128
        itl:
          count: 28
          max: 5.366252ms
          mean: 2.882026ms
          min: 1.368125ms
          p50: 2.596829ms
          p90: 4.288827ms
          p95: 4.992857ms
          p99: 5.27601ms
          stdev: 933.792µs
          total: 80.696728ms
        lateness:
          count: 4
          max: 4.793039ms
          mean: 1.843075ms
          min: 744.726µs
          p50: 917.268µs
          p90: 3.676434ms
          p95: 4.234736ms
          p99: 4.681378ms
          stdev: 1.708081ms
          total: 7.372302ms
        outputTokens: 32
        outputTokensPerSecond: "19.3627373"
        rate: "2.5"
        requestsPerSecond: "2.42034216"
        totalTokensPerSecond: "96.8136865"
        tpot:
          count: 4
          max: 3.285815ms
          mean: 2.882025ms
          min: 2.332373ms
          p50: 2.954957ms
          p90: 3.255646ms
          p95: 3.27073ms
          p99: 3.282798ms
          stdev: 381.403µs
          total: 11.528102ms
        ttft:
          count: 4
          max: 24.779224ms
          mean: 23.67174ms
          min: 22.681511ms
          p50: 23.613113ms
          p90: 24.456277ms
          p95: 24.61775ms
          p99: 24.746929ms
          stdev: 746.661µs
          total: 94.686961ms
      - completed: 4
        duration: 68.448049ms
        e2e:
          count: 4
          max: 61.52619ms
          mean: 55.6564ms
          min: 48.077482ms
          p50: 56.510965ms
          p90: 60.600141ms
          p95: 61.063165ms
          p99: 61.433585ms
          stdev: 5.019771ms
          total: 222.625603ms
        failed: 0
        goodRequestsPerSecond: "58.4384808"
        inputTokens: 128
        itl:
          count: 28
          max: 3.014603ms
          mean: 2.602039ms
          min: 2.266551ms
          p50: 2.58648ms
          p90: 2.814778ms
          p95: 2.858271ms
          p99: 2.977516ms
          stdev: 170.533µs
          total: 72.857097ms
        lateness:
          count: 4
          max: 16.672613ms
          mean: 8.610084ms
          min: 5.683727ms
          p50: 6.041999ms
          p90: 13.538155ms
          p95: 15.105384ms
          p99: 16.359167ms
          stdev: 4.658986ms
          total: 34.440338ms
        outputTokens: 32
        outputTokensPerSecond: "467.507847"
        rate: inf
        requestsPerSecond: "58.4384808"
        totalTokensPerSecond: "2337.53923"
        tpot:
          count: 4
          max: 2.621037ms
          mean: 2.602038ms
          min: 2.562827ms
          p50: 2.612145ms
          p90: 2.618838ms
          p95: 2.619937ms
          p99: 2.620817ms
          stdev: 22.954µs
          total: 10.408155ms
        ttft:
          count: 4
          max: 43.230233ms
          mean: 37.442126ms
          min: 29.730218ms
          p50: 38.404027ms
          p90: 42.310745ms
          p95: 42.770489ms
          p99: 43.138284ms
          stdev: 5.025689ms
          total: 149.768506ms
      sleep:
        coldStart: 375.261716ms
        cycles:
        - firstToken: 262.014712ms
          sleep: 146.170158ms
          sleeping: 1930Mi
          wake: 124.485718ms
        - firstToken: 303.941901ms
          sleep: 161.670513ms
          sleeping: 1930Mi
          wake: 130.132556ms
        firstToken:
          count: 2
          max: 303.941901ms
          mean: 282.978306ms
          min: 262.014712ms
          p50: 282.978306ms
          p90: 299.749182ms
          p95: 301.845541ms
          p99: 303.522629ms
          stdev: 29.646999ms
          total: 565.956613ms
        level: 1
        memory:
          awake: 7202Mi
          freed: 5272Mi
          freedPercent: "73.2"
          gpu: Simulated GPU
          hostRAM: 13008Ki
          measuredAt: "2026-12-25T15:57:51Z"
          sleeping: 1930Mi
          source: NVMLProcess
          total: 8Gi
          weights: "987842478"
        sameAnswer: true
        serving:
          meanE2E: 58.240183ms
          meanTTFT: 24.884483ms
          requests: 6
        sleepingGrowth: "0"
        wake:
          count: 2
          max: 130.132556ms
          mean: 127.309137ms
          min: 124.485718ms
          p50: 127.309137ms
          p90: 129.567872ms
          p95: 129.850214ms
          p99: 130.076087ms
          stdev: 3.992917ms
          total: 254.618274ms
      variant: level_1
    seed: 2123093019
    spec:
      modelRef:
        name: qwen
      phases:
        batchSize: 1
        inputTokens: 32
        iterations: 2
        outputTokens: 8
      repeats: 1
      serving:
        burstiness: 1
        dataset:
          random:
            inputTokens: 32
            outputTokens: 8
        goodput:
          ttft: 1s
        rates:
        - "2.5"
        - inf
        requests: 4
      sleep:
        iterations: 2
      thresholds:
        maxFailedPercent: 0
        maxWake: 1m0s
        minFreedPercent: 70
      variants:
      - name: plain
        patch: {}
      - name: level_1
        patch:
          sleep:
            level: 1
    startTime: "2026-12-25T15:57:33Z"
    summary:
      decodeTokensPerSecond: "195.5"
      freed: 5272Mi
      gpu: Simulated GPU
      meanWake: 257.2ms
      medianTTFT: 26.8ms
      outputTokensPerSecond: "538.9"
      rate: inf
kind: List
metadata:
  resourceVersion: ""
