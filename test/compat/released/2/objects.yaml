# The engine, the GPU and so every figure here are simulated.
apiVersion: v1
items:
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelDeployment","metadata":{"annotations":{},"name":"a","namespace":"default"},"spec":{"args":["--gpu-memory-utilization=0.5","--max-model-len=4096"],"model":"Qwen/Qwen2.5-0.5B-Instruct","pool":{"name":"shared"},"servedNames":["a"],"template":{"spec":{"containers":[{"name":"vllm","resources":{"requests":{"memory":"6Gi"}}}]}}}}
    creationTimestamp: "2026-12-31T09:39:55Z"
    generation: 1
    name: a
    namespace: default
    resourceVersion: "905"
    uid: 57244263-bfad-402c-8793-8c1654358938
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
      backend: Auto
      level: 1
      mode: Auto
    stallTimeout: 5m
    template:
      spec:
        containers:
        - name: vllm
          resources:
            requests:
              memory: 6Gi
    update:
      maxSurge: 0
      rollback: Auto
    wake:
      check: Auto
      maxHeld: 1024
      timeout: 10m
  status:
    api:
      maxModelLen: 4096
      ownedBy: vllm
      revision: fe15482df2
      root: Qwen/Qwen2.5-0.5B-Instruct
      routes:
      - /v1/chat/completions
      - /v1/chat/completions/batch
      - /v1/completions
      - /v1/responses
      - /v1/messages
      - /generative_scoring
      - /v1/audio/transcriptions
      - /v1/audio/translations
      - /v1/realtime
      - /v1/messages/count_tokens
    awakeReplicas: 0
    callerWait:
      count: 7
      last: 230.4ms
      max: 259.5ms
    coldStart: 254.3ms
    conditions:
    - lastTransitionTime: "2026-12-31T09:39:58Z"
      message: 1 of 1 replicas are ready
      observedGeneration: 1
      reason: Serving
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T09:40:54Z"
      message: The next request wakes the model, in its turn. Its GPU memory is lent
        to its pool
      observedGeneration: 1
      reason: Idle
      status: "True"
      type: Sleeping
    currentRevision: fe15482df2
    fallback:
      pool:
        name: shared
      servedNames:
      - a
    footprint:
      resident: 64Mi
      weightsCopy: 960Mi
    gatewayPort: 22365
    memory:
      awake: 4Gi
      freed: 2166Mi
      freedPercent: "52.9"
      gpu: Simulated GPU
      hostRAM: 16Mi
      measuredAt: "2026-12-31T09:40:53Z"
      sleeping: 1930Mi
      source: NVMLProcess
      total: 8Gi
      weights: 942Mi
    observedGeneration: 1
    phase: Sleeping
    pods: 1
    replicaStatuses:
    - cursor: 3cjsnqhr5v/17
      freed: 2166Mi
      phase: Sleeping
      pod: a-0-6cffbbfd48-sg267
      requestCursor:
        supervisor: 3cjsnqhr5v
        total: 8
        waitMilliseconds: 1662
        waited: 7
    replicas: 1
    revision: fe15482df2
    savings:
      asOf: "2026-12-31T09:41:02.004054Z"
      asleep:
        gpuMilliseconds: 0
        microGPUs: 0
      held:
        gpuMilliseconds: 21929
        microGPUs: 333333
      requests:
        total: 8
        waitMilliseconds: 1662
        waited: 7
      saved:
        gpuMilliseconds: 42122
        microGPUs: 666667
      since: "2026-12-31T09:39:55Z"
    selector: catnap.dev/model=a,catnap.dev/role=model
    servedNames:
    - a
    serviceName: a
    serving:
      meanE2E: 50.2ms
      meanTTFT: 20.3ms
      requests: 19
    sleep:
      count: 7
      total: 53.583s
    sleepBackend: Stock
    sleepingSince: "2026-12-31T09:40:53Z"
    updateRevision: fe15482df2
    url: http://catnap-gateway.catnap-system/default/v1
    vllmVersion: 0.35.0+simulated
    wake:
      count: 7
      last: 101.8ms
      max: 102.2ms
      mean: 101.8ms
      min: 101.5ms
      p50: 101.8ms
      p95: 102.1ms
      recent:
      - 101.9ms
      - 101.6ms
      - 101.5ms
      - 101.8ms
      - 102.2ms
      - 101.9ms
      - 101.8ms
      stdev: 227µs
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelDeployment","metadata":{"annotations":{},"name":"b","namespace":"default"},"spec":{"args":["--gpu-memory-utilization=0.5","--max-model-len=4096"],"model":"HuggingFaceTB/SmolLM2-360M-Instruct","pool":{"name":"shared"},"servedNames":["b"],"template":{"spec":{"containers":[{"name":"vllm","resources":{"requests":{"memory":"6Gi"}}}]}}}}
    creationTimestamp: "2026-12-31T09:39:55Z"
    generation: 2
    name: b
    namespace: default
    resourceVersion: "956"
    uid: 06ad2e3f-3986-4996-b223-961f0d455974
  spec:
    args:
    - --gpu-memory-utilization=0.5
    - --max-model-len=4096
    - --no-such-flag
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
      backend: Auto
      level: 1
      mode: Auto
    stallTimeout: 5m
    template:
      spec:
        containers:
        - name: vllm
          resources:
            requests:
              memory: 6Gi
    update:
      maxSurge: 0
      rollback: Auto
    wake:
      check: Auto
      maxHeld: 1024
      timeout: 10m
  status:
    api:
      maxModelLen: 4096
      ownedBy: vllm
      revision: e6dcf9228e
      root: HuggingFaceTB/SmolLM2-360M-Instruct
      routes:
      - /v1/chat/completions
      - /v1/chat/completions/batch
      - /v1/completions
      - /v1/responses
      - /v1/messages
      - /generative_scoring
      - /v1/audio/transcriptions
      - /v1/audio/translations
      - /v1/realtime
      - /v1/messages/count_tokens
    awakeReplicas: 1
    callerWait:
      count: 7
      last: 125.2ms
      max: 142ms
    coldStart: 257.7ms
    conditions:
    - lastTransitionTime: "2026-12-31T09:40:58Z"
      message: 'Revision ff7e715372 failed (EngineFailed), so the model is back on
        revision e6dcf9228e until its next change. Pod b-0-79d49dcc95-2cg65: the engine
        exited with status 2 before it served: error: unrecognized arguments: --no-such-flag'
      observedGeneration: 2
      reason: RolledBack
      status: "False"
      type: Ready
    - lastTransitionTime: "2026-12-31T09:41:01Z"
      message: 'Revision ff7e715372 failed (EngineFailed), so the model is back on
        revision e6dcf9228e until its next change. Pod b-0-79d49dcc95-2cg65: the engine
        exited with status 2 before it served: error: unrecognized arguments: --no-such-flag'
      observedGeneration: 2
      reason: RolledBack
      status: "True"
      type: Stalled
    - lastTransitionTime: "2026-12-31T09:40:54Z"
      message: 1 of 1 replicas are awake
      observedGeneration: 2
      reason: Awake
      status: "False"
      type: Sleeping
    - lastTransitionTime: "2026-12-31T09:41:01Z"
      message: 'Pod b-0-79d49dcc95-2cg65: the engine exited with status 2 before it
        served: error: unrecognized arguments: --no-such-flag'
      observedGeneration: 2
      reason: EngineFailed
      status: "True"
      type: UpdateFailed
    currentRevision: e6dcf9228e
    failedRevision: ff7e715372
    fallback:
      inUse: true
      pool:
        name: shared
      servedNames:
      - b
    footprint:
      resident: 64Mi
      weightsCopy: 960Mi
    gatewayPort: 20288
    memory:
      awake: 4Gi
      gpu: Simulated GPU
      hostRAM: 13Mi
      measuredAt: "2026-12-31T09:41:03Z"
      source: NVMLProcess
      total: 8Gi
      weights: 942Mi
    observedGeneration: 2
    phase: Awake
    pods: 1
    replicaStatuses:
    - cursor: apmlnpoku7/1
      phase: Awake
      pod: b-0-5d995bff6d-krnf7
    replicas: 1
    revision: e6dcf9228e
    savings:
      asOf: "2026-12-31T09:41:04.065963Z"
      asleep:
        gpuMilliseconds: 0
        microGPUs: 0
      held:
        gpuMilliseconds: 22093
        microGPUs: 333333
      requests:
        total: 7
        waitMilliseconds: 892
        waited: 7
      saved:
        gpuMilliseconds: 38823
        microGPUs: 666667
      since: "2026-12-31T09:39:55Z"
    selector: catnap.dev/model=b,catnap.dev/role=model
    servedNames:
    - b
    serviceName: b
    sleep:
      count: 7
      total: 1.888s
    sleepBackend: Stock
    updateRevision: ff7e715372
    url: http://catnap-gateway.catnap-system/default/v1
    vllmVersion: 0.35.0+simulated
    wake:
      count: 7
      last: 102.2ms
      max: 102.6ms
      mean: 101.9ms
      min: 101.4ms
      p50: 101.9ms
      p95: 102.5ms
      recent:
      - 102.6ms
      - 101.4ms
      - 101.7ms
      - 101.7ms
      - 101.9ms
      - 102ms
      - 102.2ms
      stdev: 390µs
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata:
    annotations:
      catnap.dev/restart-requested-at: "2026-12-31T09:40:53.659853019Z"
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelDeployment","metadata":{"annotations":{},"name":"c","namespace":"default"},"spec":{"args":["--gpu-memory-utilization=0.5","--max-model-len=4096"],"model":"Qwen/Qwen3-0.6B","pool":{"name":"shared"},"servedNames":["c"],"template":{"spec":{"containers":[{"name":"vllm","resources":{"requests":{"memory":"6Gi"}}}]}}}}
    creationTimestamp: "2026-12-31T09:39:55Z"
    generation: 1
    name: c
    namespace: default
    resourceVersion: "903"
    uid: c4b4eb84-bc29-499f-b9be-d3bb5ff17538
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
      backend: Auto
      level: 1
      mode: Auto
    stallTimeout: 5m
    template:
      spec:
        containers:
        - name: vllm
          resources:
            requests:
              memory: 6Gi
    update:
      maxSurge: 0
      rollback: Auto
    wake:
      check: Auto
      maxHeld: 1024
      timeout: 10m
  status:
    api:
      maxModelLen: 4096
      ownedBy: vllm
      revision: 404f9e6011
      root: Qwen/Qwen3-0.6B
      routes:
      - /v1/chat/completions
      - /v1/chat/completions/batch
      - /v1/completions
      - /v1/responses
      - /v1/messages
      - /generative_scoring
      - /v1/audio/transcriptions
      - /v1/audio/translations
      - /v1/realtime
      - /v1/messages/count_tokens
    awakeReplicas: 0
    coldStart: 255.6ms
    conditions:
    - lastTransitionTime: "2026-12-31T09:40:57Z"
      message: 1 of 1 replicas are ready
      observedGeneration: 1
      reason: Serving
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T09:41:01Z"
      message: The next request wakes the model, in its turn. Its GPU memory is lent
        to its pool
      observedGeneration: 1
      reason: Idle
      status: "True"
      type: Sleeping
    currentRevision: 404f9e6011
    fallback:
      pool:
        name: shared
      servedNames:
      - c
    footprint:
      resident: 64Mi
      weightsCopy: 960Mi
    gatewayPort: 24533
    lastHandledRestartRequest: "2026-12-31T09:40:53.659853019Z"
    memory:
      awake: 4Gi
      freed: 2166Mi
      freedPercent: "52.9"
      gpu: Simulated GPU
      hostRAM: 13Mi
      measuredAt: "2026-12-31T09:41:01Z"
      sleeping: 1930Mi
      source: NVMLProcess
      total: 8Gi
      weights: 942Mi
    observedGeneration: 1
    phase: Sleeping
    pods: 1
    replicaStatuses:
    - cursor: y33kbcuhr6/3
      freed: 2166Mi
      phase: Sleeping
      pod: c-0-7cfd5f76f-hq94d
    replicas: 1
    revision: 404f9e6011
    savings:
      asOf: "2026-12-31T09:41:01.999808Z"
      asleep:
        gpuMilliseconds: 0
        microGPUs: 0
      held:
        gpuMilliseconds: 21399
        microGPUs: 333334
      saved:
        gpuMilliseconds: 39579
        microGPUs: 666666
      since: "2026-12-31T09:39:55Z"
    selector: catnap.dev/model=c,catnap.dev/role=model
    servedNames:
    - c
    serviceName: c
    serving:
      meanE2E: 160.4ms
      meanTTFT: 20.5ms
      requests: 4
    sleep:
      count: 1
      total: 57.988s
    sleepBackend: Stock
    sleepingSince: "2026-12-31T09:41:01Z"
    updateRevision: 404f9e6011
    url: http://catnap-gateway.catnap-system/default/v1
    vllmVersion: 0.35.0+simulated
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelDeployment","metadata":{"annotations":{},"name":"deepseek","namespace":"default"},"spec":{"args":["--tensor-parallel-size=8","--pipeline-parallel-size=2","--max-model-len=8192","--distributed-timeout-seconds=7200"],"cache":{"claimName":"models"},"gpus":8,"model":"deepseek-ai/DeepSeek-V2.5","nodes":2,"replicas":0,"servedNames":["deepseek"],"sleep":{"after":"30m"},"template":{"spec":{"containers":[{"name":"vllm","resources":{"limits":{"rdma/ib":8}},"securityContext":{"capabilities":{"add":["IPC_LOCK"]}}}]}},"wake":{"timeout":"30m"}}}
    creationTimestamp: "2026-12-31T09:39:55Z"
    generation: 2
    name: deepseek
    namespace: default
    resourceVersion: "819"
    uid: 3a82dfcb-d479-46fe-8988-2fd7e567a80a
  spec:
    args:
    - --tensor-parallel-size=8
    - --pipeline-parallel-size=2
    - --max-model-len=8192
    - --distributed-timeout-seconds=7200
    cache:
      claimName: models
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
      backend: Auto
      level: 1
      mode: Auto
    stallTimeout: 15m
    template:
      spec:
        containers:
        - name: vllm
          resources:
            limits:
              rdma/ib: 8
          securityContext:
            capabilities:
              add:
              - IPC_LOCK
    update:
      maxSurge: 0
      rollback: Auto
    wake:
      check: Auto
      maxHeld: 1024
      timeout: 30m
  status:
    awakeReplicas: 0
    conditions:
    - lastTransitionTime: "2026-12-31T09:39:55Z"
      message: spec.replicas is 0, so there is no pod and requests are refused
      observedGeneration: 2
      reason: Stopped
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T09:39:55Z"
      message: 0 of 0 replicas are awake
      observedGeneration: 2
      reason: ScaledToZero
      status: "False"
      type: Sleeping
    gatewayPort: 27537
    observedGeneration: 2
    phase: ScaledToZero
    pods: 0
    replicas: 0
    revision: 3f7944290a
    savings:
      asOf: "2026-12-31T09:39:55.128389Z"
      asleep:
        gpuMilliseconds: 0
        microGPUs: 0
      held:
        gpuMilliseconds: 0
        microGPUs: 0
      saved:
        gpuMilliseconds: 0
        microGPUs: 0
      since: "2026-12-31T09:39:55Z"
    selector: catnap.dev/model=deepseek,catnap.dev/role=model
    servedNames:
    - deepseek
    serviceName: deepseek
    updateRevision: 3f7944290a
    url: http://catnap-gateway.catnap-system/default/v1
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelDeployment","metadata":{"annotations":{},"name":"embed","namespace":"default"},"spec":{"args":["--runner=pooling","--gpu-memory-utilization=0.3"],"model":"Qwen/Qwen3-Embedding-0.6B","servedNames":["embed"],"sleep":{"after":"2s","scaleToZeroAfter":"20s"}}}
    creationTimestamp: "2026-12-31T09:39:55Z"
    generation: 2
    name: embed
    namespace: default
    resourceVersion: "945"
    uid: dfe405aa-f0cf-432e-a1d1-c597d97dad55
  spec:
    args:
    - --runner=pooling
    - --gpu-memory-utilization=0.3
    command:
    - vllm
    - serve
    env:
    - name: VLLM_LOGGING_LEVEL
      value: INFO
    exposure: Gateway
    model: Qwen/Qwen3-Embedding-0.6B
    nodes: 1
    replicas: 1
    servedNames:
    - embed
    sleep:
      after: 2s
      backend: Auto
      level: 1
      mode: Auto
      scaleToZeroAfter: 20s
    stallTimeout: 5m
    update:
      maxSurge: 0
      rollback: Auto
    wake:
      check: Auto
      maxHeld: 1024
      timeout: 10m
  status:
    api:
      maxModelLen: 32768
      ownedBy: vllm
      revision: 9cf97f6ac7
      root: Qwen/Qwen3-Embedding-0.6B
      routes:
      - /v1/embeddings
      - /v2/embed
      - /pooling
      - /classify
      - /score
      - /v1/score
      - /rerank
      - /v1/rerank
      - /v2/rerank
    awakeReplicas: 0
    coldStart: 254ms
    conditions:
    - lastTransitionTime: "2026-12-31T09:40:59Z"
      message: The model was idle, so it has no pod; the next request starts one
      observedGeneration: 2
      reason: ScaledToZero
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T09:40:16Z"
      message: 0 of 0 replicas are awake
      observedGeneration: 2
      reason: ScaledToZero
      status: "False"
      type: Sleeping
    currentRevision: 9cf97f6ac7
    fallback:
      servedNames:
      - embed
    gatewayPort: 23496
    observedGeneration: 2
    phase: ScaledToZero
    pods: 0
    replicas: 0
    revision: 9cf97f6ac7
    savings:
      asOf: "2026-12-31T09:41:02.684902Z"
      asleep:
        gpuMilliseconds: 20898
        microGPUs: 0
      held:
        gpuMilliseconds: 27621
        microGPUs: 0
      requests:
        total: 7
      saved:
        gpuMilliseconds: 37685
        microGPUs: 1000000
      since: "2026-12-31T09:39:55Z"
    selector: catnap.dev/model=embed,catnap.dev/role=model
    servedNames:
    - embed
    serviceName: embed
    sleep:
      count: 1
      total: 20.898s
    sleepBackend: Stock
    updateRevision: 9cf97f6ac7
    url: http://catnap-gateway.catnap-system/default/v1
    vllmVersion: 0.35.0+simulated
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelDeployment","metadata":{"annotations":{},"name":"qwen","namespace":"default"},"spec":{"adapters":[{"name":"sql","path":"/adapters/sql"}],"apiKeySecretRef":{"name":"keys"},"args":["--gpu-memory-utilization=0.3","--max-model-len=4096","--allowed-origins=[\"https://chat.example.com\"]","--allow-credentials"],"env":[{"name":"VLLM_ENABLE_RESPONSES_API_STORE","value":"1"}],"model":"Qwen/Qwen2.5-0.5B-Instruct","servedNames":["qwen"],"sleep":{"after":"5s","backend":"Stock","scaleToZeroAfter":"2h"},"stallTimeout":"10m","update":{"maxSurge":1,"rollback":"Auto"},"wake":{"keepAliveInterval":"15s"}}}
    creationTimestamp: "2026-12-31T09:39:55Z"
    generation: 1
    name: qwen
    namespace: default
    resourceVersion: "856"
    uid: 6abd402a-16e1-48f7-bcaa-ddc54569bd81
  spec:
    adapters:
    - name: sql
      path: /adapters/sql
    apiKeySecretRef:
      name: keys
    args:
    - --gpu-memory-utilization=0.3
    - --max-model-len=4096
    - --allowed-origins=["https://chat.example.com"]
    - --allow-credentials
    command:
    - vllm
    - serve
    env:
    - name: VLLM_ENABLE_RESPONSES_API_STORE
      value: "1"
    exposure: Gateway
    model: Qwen/Qwen2.5-0.5B-Instruct
    nodes: 1
    replicas: 1
    servedNames:
    - qwen
    sleep:
      after: 5s
      backend: Stock
      level: 1
      mode: Auto
      scaleToZeroAfter: 2h
    stallTimeout: 10m
    update:
      maxSurge: 1
      rollback: Auto
    wake:
      check: Auto
      keepAliveInterval: 15s
      maxHeld: 1024
      timeout: 10m
  status:
    api:
      cors:
        credentials: true
        headers:
        - '*'
        methods:
        - '*'
        origins:
        - https://chat.example.com
      maxModelLen: 4096
      ownedBy: vllm
      revision: e0f1523d83
      root: Qwen/Qwen2.5-0.5B-Instruct
      routes:
      - /v1/chat/completions
      - /v1/chat/completions/batch
      - /v1/completions
      - /v1/responses
      - /v1/messages
      - /generative_scoring
      - /v1/audio/transcriptions
      - /v1/audio/translations
      - /v1/realtime
      - /v1/messages/count_tokens
    apiKeys:
    - benchmark
    - chat-page
    awakeReplicas: 0
    callerWait:
      count: 4
      last: 123.6ms
      max: 174.6ms
    coldStart: 259.6ms
    conditions:
    - lastTransitionTime: "2026-12-31T09:39:56Z"
      message: 1 of 1 replicas are ready
      observedGeneration: 1
      reason: Serving
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T09:40:58Z"
      message: The next request wakes the model. Its pods keep their GPUs in Kubernetes'
        count
      observedGeneration: 1
      reason: Idle
      status: "True"
      type: Sleeping
    - lastTransitionTime: "2026-12-31T09:39:57Z"
      message: Pod qwen-0-5f88f65444-xg6gh freed 527Mi of 2457Mi (Simulated GPU, NVMLProcess),
        which is less than its 942Mi of weights; 1930Mi stays in use. Look for a newer
        vLLM, and unset expandable_segments in PYTORCH_CUDA_ALLOC_CONF
      observedGeneration: 1
      reason: FreedTooLittle
      status: "True"
      type: SleepIncomplete
    currentRevision: e0f1523d83
    fallback:
      adapters:
      - sql
      servedNames:
      - qwen
    gatewayPort: 24252
    memory:
      awake: 2457Mi
      freed: 527Mi
      freedPercent: "21.4"
      gpu: Simulated GPU
      hostRAM: 15Mi
      measuredAt: "2026-12-31T09:40:58Z"
      sleeping: 1930Mi
      source: NVMLProcess
      total: 8Gi
      weights: 942Mi
    observedGeneration: 1
    phase: Sleeping
    pods: 1
    replicaStatuses:
    - cursor: pu4rqd3lcg/10
      freed: 527Mi
      phase: Sleeping
      pod: qwen-0-5f88f65444-xg6gh
      requestCursor:
        supervisor: pu4rqd3lcg
        total: 30
        waitMilliseconds: 545
        waited: 4
    replicas: 1
    revision: e0f1523d83
    savings:
      asOf: "2026-12-31T09:40:58.675125Z"
      asleep:
        gpuMilliseconds: 50015
        microGPUs: 1000000
      held:
        gpuMilliseconds: 62349
        microGPUs: 1000000
      requests:
        total: 30
        waitMilliseconds: 545
        waited: 4
      saved:
        gpuMilliseconds: 0
        microGPUs: 0
      since: "2026-12-31T09:39:55Z"
    selector: catnap.dev/model=qwen,catnap.dev/role=model
    servedNames:
    - qwen
    - sql
    serviceName: qwen
    serving:
      meanE2E: 29.7ms
      meanTTFT: 20.4ms
      requests: 38
    sleep:
      count: 4
      total: 50.017s
    sleepBackend: Stock
    sleepingSince: "2026-12-31T09:40:58Z"
    updateRevision: e0f1523d83
    url: http://catnap-gateway.catnap-system/default/v1
    vllmVersion: 0.35.0+simulated
    wake:
      count: 4
      last: 102ms
      max: 102.4ms
      mean: 101.9ms
      min: 101.3ms
      p50: 101.9ms
      p95: 102.3ms
      recent:
      - 102.4ms
      - 101.7ms
      - 101.3ms
      - 102ms
      stdev: 465µs
- apiVersion: catnap.dev/v1alpha1
  kind: ModelDeployment
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelDeployment","metadata":{"annotations":{},"name":"guest","namespace":"team-a"},"spec":{"model":"Qwen/Qwen3-0.6B","pool":{"name":"sliced","namespace":"default","priority":1},"replicas":0,"sleep":{"backend":"Catnap"}}}
    creationTimestamp: "2026-12-31T09:39:55Z"
    generation: 1
    name: guest
    namespace: team-a
    resourceVersion: "395"
    uid: 626f0b72-472c-408e-a713-aaa9eeb43b25
  spec:
    command:
    - vllm
    - serve
    exposure: Gateway
    model: Qwen/Qwen3-0.6B
    nodes: 1
    pool:
      name: sliced
      namespace: default
      priority: 1
    replicas: 0
    sleep:
      after: 5m
      backend: Catnap
      level: 1
      mode: Auto
    stallTimeout: 5m
    update:
      maxSurge: 0
      rollback: Auto
    wake:
      check: Auto
      maxHeld: 1024
      timeout: 10m
  status:
    awakeReplicas: 0
    conditions:
    - lastTransitionTime: "2026-12-31T09:39:55Z"
      message: spec.replicas is 0, so there is no pod and requests are refused
      observedGeneration: 1
      reason: Stopped
      status: "True"
      type: Ready
    - lastTransitionTime: "2026-12-31T09:39:55Z"
      message: 0 of 0 replicas are awake
      observedGeneration: 1
      reason: ScaledToZero
      status: "False"
      type: Sleeping
    gatewayPort: 24067
    observedGeneration: 1
    phase: ScaledToZero
    pods: 0
    replicas: 0
    revision: 35c09ea47f
    savings:
      asOf: "2026-12-31T09:39:55.176692Z"
      asleep:
        gpuMilliseconds: 0
        microGPUs: 0
      held:
        gpuMilliseconds: 0
        microGPUs: 0
      saved:
        gpuMilliseconds: 0
        microGPUs: 0
      since: "2026-12-31T09:39:55Z"
    selector: catnap.dev/model=guest,catnap.dev/role=model
    servedNames:
    - Qwen/Qwen3-0.6B
    serviceName: guest
    updateRevision: 35c09ea47f
    url: http://catnap-gateway.catnap-system/team-a/v1
- apiVersion: catnap.dev/v1alpha1
  kind: GPUPool
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"GPUPool","metadata":{"annotations":{},"name":"shared","namespace":"default"},"spec":{"claims":{"count":1},"headroom":"128Mi"}}
    creationTimestamp: "2026-12-31T09:39:55Z"
    generation: 1
    name: shared
    namespace: default
    resourceVersion: "955"
    uid: 9010a310-5dd9-4181-8dd1-83608114bd16
  spec:
    claims:
      count: 1
      deviceClassName: gpu.nvidia.com
      gpusPerClaim: 1
    drainTimeout: 5m
    headroom: 128Mi
    preemption: Pause
    startTimeout: 20m
  status:
    awake: 1
    conditions:
    - lastTransitionTime: "2026-12-31T09:39:55Z"
      message: 'Pods: 3, GPUs: 1'
      observedGeneration: 1
      reason: Arbitrating
      status: "True"
      type: Ready
    gpus:
    - claim: shared-0-613d1
      free: 236Mi
      headroom: 128Mi
      members:
      - holds: 1930Mi
        model: a
        needs: 4Gi
        pod: a-0-6cffbbfd48-sg267
        state: Asleep
        terms:
          maxWait: 250ms
          minAwakeTime: 760ms
          preemption: Pause
      - holds: 4Gi
        model: b
        needs: 4Gi
        pod: b-0-5d995bff6d-krnf7
        state: Awake
        terms:
          maxWait: 260ms
          minAwakeTime: 770ms
          preemption: Pause
      - holds: 1930Mi
        model: c
        needs: 4Gi
        pod: c-0-7cfd5f76f-hq94d
        state: Asleep
        terms:
          maxWait: 260ms
          minAwakeTime: 770ms
          preemption: Pause
      name: Simulated GPU
      node: simulated
      total: 8Gi
      unexplained: "0"
      uuid: GPU-ed5bd79d-b78c-4b2d-811e-386b0afea559
    gpusSaved: 2
    members: 3
    nodes:
    - capacity: 4Ti
      hostRAM: 2885Mi
      name: simulated
    observedGeneration: 1
    placements:
    - claims:
      - shared-0-613d1
      model: a
    - claims:
      - shared-0-613d1
      model: b
    - claims:
      - shared-0-613d1
      model: c
    swaps: 10
    waiting: 0
    whenCrowded: Stop
- apiVersion: catnap.dev/v1alpha1
  kind: GPUPool
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"GPUPool","metadata":{"annotations":{},"name":"sliced","namespace":"default"},"spec":{"allowedNamespaces":["team-a"],"headroom":"1Gi","maxWait":"1s","minAwakeTime":"2s","preemption":"Drain","startTimeout":"30m","whenCrowded":"Checkpoint"}}
    creationTimestamp: "2026-12-31T09:39:55Z"
    generation: 1
    name: sliced
    namespace: default
    resourceVersion: "383"
    uid: 771b8c0a-e5f9-4c84-98b7-e686c01c82b4
  spec:
    allowedNamespaces:
    - team-a
    drainTimeout: 5m
    headroom: 1Gi
    maxWait: 1s
    minAwakeTime: 2s
    preemption: Drain
    startTimeout: 30m
    whenCrowded: Checkpoint
  status:
    awake: 0
    conditions:
    - lastTransitionTime: "2026-12-31T09:39:55Z"
      message: 'Pods: 0, GPUs: 0'
      observedGeneration: 1
      reason: Arbitrating
      status: "True"
      type: Ready
    gpusSaved: 0
    members: 0
    observedGeneration: 1
    swaps: 0
    waiting: 0
    whenCrowded: Checkpoint
- apiVersion: catnap.dev/v1alpha1
  kind: ModelBenchmark
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelBenchmark","metadata":{"annotations":{},"name":"a-from-b","namespace":"default"},"spec":{"modelRef":{"name":"a"},"swap":{"iterations":5,"neighbourRef":{"name":"b"}},"thresholds":{"maxFirstTokenInSwap":"5s"}}}
    creationTimestamp: "2026-12-31T09:40:47Z"
    generation: 1
    name: a-from-b
    namespace: default
    resourceVersion: "732"
    uid: fdedf269-68b8-4046-ad44-5ff69c147fb7
  spec:
    modelRef:
      name: a
    repeats: 1
    swap:
      iterations: 5
      neighbourRef:
        name: b
    thresholds:
      maxFirstTokenInSwap: 5s
  status:
    completionTime: "2026-12-31T09:40:53Z"
    conditions:
    - lastTransitionTime: "2026-12-31T09:40:53Z"
      message: 'Read it with: kubectl catnap report a-from-b-c5389ceb'
      observedGeneration: 1
      reason: ReportWritten
      status: "True"
      type: Complete
    - lastTransitionTime: "2026-12-31T09:40:53Z"
      message: Every threshold holds
      observedGeneration: 1
      reason: ThresholdsMet
      status: "True"
      type: Passed
    latestReport: a-from-b-c5389ceb
    observedGeneration: 1
    phase: Complete
    startTime: "2026-12-31T09:40:47Z"
    summary:
      gpu: Simulated GPU
      meanSwap: 258ms
- apiVersion: catnap.dev/v1alpha1
  kind: ModelBenchmark
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelBenchmark","metadata":{"annotations":{},"name":"deepseek-infiniband","namespace":"default"},"spec":{"modelRef":{"name":"deepseek"},"serving":{"dataset":{"shareGPT":{"volume":{"path":"sharegpt.json","persistentVolumeClaim":{"claimName":"datasets"}}}},"rates":[1,4,16,"inf"],"requests":200},"variants":[{"name":"ib_tp8_pp2","patch":{"env":[{"name":"NCCL_NET","value":"IB"}]}},{"name":"no_ib_tp8_pp2","patch":{"env":[{"name":"NCCL_NET","value":"Socket"},{"name":"NCCL_IB_DISABLE","value":"1"}]}}]}}
    creationTimestamp: "2026-12-31T09:39:55Z"
    generation: 1
    name: deepseek-infiniband
    namespace: default
    resourceVersion: "451"
    uid: 9e41dd73-bd08-4d26-ab52-f3e41339f8c0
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
    - lastTransitionTime: "2026-12-31T09:39:55Z"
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
    startTime: "2026-12-31T09:39:55Z"
- apiVersion: catnap.dev/v1alpha1
  kind: ModelBenchmark
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelBenchmark","metadata":{"annotations":{},"name":"embed","namespace":"default"},"spec":{"modelRef":{"name":"embed"},"serving":{"dataset":{"random":{"inputTokens":16}},"rates":["inf"],"requests":4,"route":"Embeddings"}}}
    creationTimestamp: "2026-12-31T09:39:55Z"
    generation: 1
    name: embed
    namespace: default
    resourceVersion: "506"
    uid: 6f554152-ff15-4b4e-bbd8-848a0642bc1d
  spec:
    modelRef:
      name: embed
    repeats: 1
    serving:
      burstiness: 1
      dataset:
        random:
          inputTokens: 16
          outputTokens: 128
      rates:
      - inf
      requests: 4
      route: Embeddings
  status:
    completionTime: "2026-12-31T09:39:56Z"
    conditions:
    - lastTransitionTime: "2026-12-31T09:39:56Z"
      message: 'Read it with: kubectl catnap report embed-5965133d'
      observedGeneration: 1
      reason: ReportWritten
      status: "True"
      type: Complete
    latestReport: embed-5965133d
    observedGeneration: 1
    phase: Complete
    startTime: "2026-12-31T09:39:55Z"
    summary:
      gpu: Simulated GPU
      rate: inf
- apiVersion: catnap.dev/v1alpha1
  kind: ModelBenchmark
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"catnap.dev/v1alpha1","kind":"ModelBenchmark","metadata":{"annotations":{},"name":"qwen","namespace":"default"},"spec":{"modelRef":{"name":"qwen"},"phases":{"inputTokens":16,"iterations":2,"outputTokens":4},"serving":{"dataset":{"jsonLines":{"configMap":{"key":"chats.jsonl","name":"prompts"}}},"rates":["inf"],"requests":4,"route":"Chat","sampling":{"ignoreEOS":true,"repetitionPenalty":"1.1","temperature":"0.7"}},"sleep":{"iterations":2},"thresholds":{"maxWake":"1ms"}}}
    creationTimestamp: "2026-12-31T09:39:55Z"
    generation: 1
    name: qwen
    namespace: default
    resourceVersion: "560"
    uid: fe1c49f2-3ef2-4ba8-b2a7-81335ee2f374
  spec:
    modelRef:
      name: qwen
    phases:
      batchSize: 1
      inputTokens: 16
      iterations: 2
      outputTokens: 4
    repeats: 1
    serving:
      burstiness: 1
      dataset:
        jsonLines:
          configMap:
            key: chats.jsonl
            name: prompts
      rates:
      - inf
      requests: 4
      route: Chat
      sampling:
        ignoreEOS: true
        repetitionPenalty: "1.1"
        temperature: "0.7"
    sleep:
      iterations: 2
    thresholds:
      maxWake: 1ms
  status:
    completionTime: "2026-12-31T09:39:58Z"
    conditions:
    - lastTransitionTime: "2026-12-31T09:39:58Z"
      message: 'Read it with: kubectl catnap report qwen-b3f02d2a'
      observedGeneration: 1
      reason: ReportWritten
      status: "True"
      type: Complete
    - lastTransitionTime: "2026-12-31T09:39:58Z"
      message: maxWake is 1ms, but the slowest wake call was 101.7ms
      observedGeneration: 1
      reason: ThresholdMissed
      status: "False"
      type: Passed
    latestReport: qwen-b3f02d2a
    observedGeneration: 1
    phase: Complete
    startTime: "2026-12-31T09:39:55Z"
    summary:
      decodeTokensPerSecond: "446.5"
      freed: 527Mi
      gpu: Simulated GPU
      meanWake: 101.5ms
      medianTTFT: 21.6ms
      outputTokensPerSecond: "839.2"
      rate: inf
- apiVersion: catnap.dev/v1alpha1
  kind: BenchmarkReport
  metadata:
    creationTimestamp: "2026-12-31T09:40:53Z"
    generation: 1
    labels:
      catnap.dev/benchmark: a-from-b
    name: a-from-b-c5389ceb
    namespace: default
    resourceVersion: "731"
    uid: 8abbbab5-758d-444e-968e-ec6ccea2f6bc
  report:
    benchmark: a-from-b
    completionTime: "2026-12-31T09:40:53Z"
    outcome: Complete
    runs:
    - environment:
        gpu: Simulated GPU
        gpus: 1
        image: vllm/vllm-openai:v0.35.0
        model: Qwen/Qwen2.5-0.5B-Instruct
        node: simulated
        otherGPUMemory: 3860Mi
        otherRequests: 0
        vllmVersion: 0.35.0+simulated
      repeat: 1
      swap:
        backend: Stock
        check:
          count: 5
          max: 21.169ms
          mean: 20.9958ms
          min: 20.722ms
          p50: 21.05ms
          p90: 21.1458ms
          p95: 21.157399ms
          p99: 21.16668ms
          stdev: 177.416µs
          total: 104.979ms
        firstToken:
          count: 5
          max: 281.096477ms
          mean: 258.008213ms
          min: 250.875156ms
          p50: 252.330657ms
          p90: 270.201231ms
          p95: 275.648854ms
          p99: 280.006952ms
          stdev: 12.951392ms
          total: 1.290041065s
        handover:
          count: 5
          max: 6.611403ms
          mean: 5.357992ms
          min: 4.920618ms
          p50: 5.099427ms
          p90: 6.052267ms
          p95: 6.331835ms
          p99: 6.555489ms
          stdev: 710.748µs
          total: 26.789964ms
        held:
          count: 5
          max: 259.538ms
          mean: 236.5528ms
          min: 229.705ms
          p50: 230.431ms
          p90: 248.826ms
          p95: 254.181999ms
          p99: 258.4668ms
          stdev: 12.901425ms
          total: 1.182764s
        level: 1
        neighbour:
          backend: Stock
          level: 1
          model: HuggingFaceTB/SmolLM2-360M-Instruct
        rounds:
        - check: 20.722ms
          firstToken: 250.875156ms
          handover: 4.920618ms
          held: 229.705ms
          sleep: 102.590505ms
          wake: 101.471877ms
        - check: 21.169ms
          firstToken: 281.096477ms
          handover: 5.213564ms
          held: 259.538ms
          sleep: 131.378637ms
          wake: 101.776799ms
        - check: 21.111ms
          firstToken: 253.858363ms
          handover: 6.611403ms
          held: 232.758ms
          sleep: 102.851635ms
          wake: 102.183962ms
        - check: 20.927ms
          firstToken: 251.880412ms
          handover: 4.944952ms
          held: 230.332ms
          sleep: 102.534711ms
          wake: 101.925337ms
        - check: 21.05ms
          firstToken: 252.330657ms
          handover: 5.099427ms
          held: 230.431ms
          sleep: 102.439191ms
          wake: 101.842382ms
        sleep:
          count: 5
          max: 131.378637ms
          mean: 108.358935ms
          min: 102.439191ms
          p50: 102.590505ms
          p90: 119.967836ms
          p95: 125.673236ms
          p99: 130.237556ms
          stdev: 12.869312ms
          total: 541.794679ms
        wake:
          count: 5
          max: 102.183962ms
          mean: 101.840071ms
          min: 101.471877ms
          p50: 101.842382ms
          p90: 102.080512ms
          p95: 102.132236ms
          p99: 102.173617ms
          stdev: 257.442µs
          total: 509.200357ms
    seed: 1186002112
    spec:
      modelRef:
        name: a
      repeats: 1
      swap:
        iterations: 5
        neighbourRef:
          name: b
      thresholds:
        maxFirstTokenInSwap: 5s
    startTime: "2026-12-31T09:40:47Z"
    summary:
      gpu: Simulated GPU
      meanSwap: 258ms
- apiVersion: catnap.dev/v1alpha1
  kind: BenchmarkReport
  metadata:
    creationTimestamp: "2026-12-31T09:39:56Z"
    generation: 1
    labels:
      catnap.dev/benchmark: embed
    name: embed-5965133d
    namespace: default
    resourceVersion: "497"
    uid: 77a48d8a-9f96-44db-a3eb-53db682a0271
  report:
    benchmark: embed
    completionTime: "2026-12-31T09:39:56Z"
    outcome: Complete
    runs:
    - environment:
        gpu: Simulated GPU
        gpus: 1
        image: vllm/vllm-openai:v0.35.0
        model: Qwen/Qwen3-Embedding-0.6B
        node: simulated
        otherGPUMemory: "0"
        otherRequests: 0
        vllmVersion: 0.35.0+simulated
      repeat: 1
      route: Embeddings
      serving:
      - completed: 4
        duration: 22.654537ms
        e2e:
          count: 4
          max: 22.504545ms
          mean: 22.388918ms
          min: 22.257211ms
          p50: 22.396959ms
          p90: 22.496592ms
          p95: 22.500568ms
          p99: 22.503749ms
          stdev: 104.872µs
          total: 89.555674ms
        failed: 0
        inputTokens: 64
        lateness:
          count: 4
          max: 367.921µs
          mean: 215.251µs
          min: 64.742µs
          p50: 214.172µs
          p90: 343.262µs
          p95: 355.591µs
          p99: 365.455µs
          stdev: 118.536µs
          total: 861.007µs
        rate: inf
        requestsPerSecond: "176.565074"
        totalTokensPerSecond: "2825.04118"
    seed: 1434865585
    spec:
      modelRef:
        name: embed
      repeats: 1
      serving:
        burstiness: 1
        dataset:
          random:
            inputTokens: 16
            outputTokens: 128
        rates:
        - inf
        requests: 4
        route: Embeddings
    startTime: "2026-12-31T09:39:55Z"
    summary:
      gpu: Simulated GPU
      rate: inf
- apiVersion: catnap.dev/v1alpha1
  kind: BenchmarkReport
  metadata:
    creationTimestamp: "2026-12-31T09:39:58Z"
    generation: 1
    labels:
      catnap.dev/benchmark: qwen
    name: qwen-b3f02d2a
    namespace: default
    resourceVersion: "559"
    uid: d65efcc5-b48d-42aa-85c7-82e7f5d17e66
  report:
    benchmark: qwen
    completionTime: "2026-12-31T09:39:58Z"
    missedThresholds:
    - maxWake is 1ms, but the slowest wake call was 101.7ms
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
            max: 6.85564ms
            mean: 6.718833ms
            min: 6.582026ms
            p50: 6.718833ms
            p90: 6.828278ms
            p95: 6.841959ms
            p99: 6.852903ms
            stdev: 136.807µs
            total: 13.437666ms
          memory:
            maxGlobalVRAM: 2457Mi
            maxProcessVRAM: 2457Mi
            maxRAM: 14396Ki
          throughput: "446.506112"
        loadModel:
          latency:
            count: 1
            max: 200.697ms
            mean: 200.697ms
            min: 200.697ms
            p50: 200.697ms
            p90: 200.697ms
            p95: 200.697ms
            p99: 200.697ms
            stdev: 0s
            total: 200.697ms
          memory:
            maxGlobalVRAM: 2457Mi
            maxProcessVRAM: 2457Mi
            maxRAM: 12604Ki
        perToken:
          latency:
            count: 6
            max: 2.477448ms
            mean: 2.239611ms
            min: 2.120879ms
            p50: 2.189096ms
            p90: 2.397933ms
            p95: 2.43769ms
            p99: 2.469496ms
            stdev: 123.955µs
            total: 13.437666ms
        prefill:
          latency:
            count: 2
            max: 20.549088ms
            mean: 20.533183ms
            min: 20.517278ms
            p50: 20.533183ms
            p90: 20.545907ms
            p95: 20.547497ms
            p99: 20.548769ms
            stdev: 15.905µs
            total: 41.066366ms
          memory:
            maxGlobalVRAM: 2457Mi
            maxProcessVRAM: 2457Mi
            maxRAM: 14396Ki
          throughput: "48.7016553"
      repeat: 1
      route: Chat
      sampling:
        ignoreEOS: true
        repetitionPenalty: "1.1"
        temperature: "0.7"
      serving:
      - completed: 4
        duration: 38.133072ms
        e2e:
          count: 4
          max: 37.999893ms
          mean: 37.874374ms
          min: 37.590354ms
          p50: 37.953625ms
          p90: 37.990253ms
          p95: 37.995073ms
          p99: 37.998929ms
          stdev: 165.366µs
          total: 151.497498ms
        failed: 0
        inputTokens: 42
        itl:
          count: 28
          max: 2.73484ms
          mean: 2.330081ms
          min: 1.962952ms
          p50: 2.287636ms
          p90: 2.51615ms
          p95: 2.615129ms
          p99: 2.710902ms
          stdev: 145.141µs
          total: 65.242286ms
        lateness:
          count: 4
          max: 193.703µs
          mean: 107.483µs
          min: 44.613µs
          p50: 95.809µs
          p90: 170.821µs
          p95: 182.262µs
          p99: 191.414µs
          stdev: 56.111µs
          total: 429.935µs
        outputTokens: 32
        outputTokensPerSecond: "839.16659"
        rate: inf
        requestsPerSecond: "104.895824"
        totalTokensPerSecond: "1940.57274"
        tpot:
          count: 4
          max: 2.353463ms
          mean: 2.330081ms
          min: 2.284393ms
          p50: 2.341234ms
          p90: 2.350045ms
          p95: 2.351754ms
          p99: 2.353121ms
          stdev: 26.852µs
          total: 9.320325ms
        ttft:
          count: 4
          max: 21.605389ms
          mean: 21.563803ms
          min: 21.493518ms
          p50: 21.578152ms
          p90: 21.603651ms
          p95: 21.60452ms
          p99: 21.605215ms
          stdev: 44.724µs
          total: 86.255212ms
      sleep:
        backend: Stock
        coldStart: 259.626243ms
        cycles:
        - firstToken: 144.976295ms
          sleep: 102.160548ms
          sleeping: 1930Mi
          wake: 101.694284ms
        - firstToken: 145.059722ms
          sleep: 101.775627ms
          sleeping: 1930Mi
          wake: 101.341032ms
        firstToken:
          count: 2
          max: 145.059722ms
          mean: 145.018008ms
          min: 144.976295ms
          p50: 145.018008ms
          p90: 145.051379ms
          p95: 145.05555ms
          p99: 145.058887ms
          stdev: 58.991µs
          total: 290.036017ms
        level: 1
        memory:
          awake: 2457Mi
          freed: 527Mi
          freedPercent: "21.4"
          gpu: Simulated GPU
          hostRAM: 13756Ki
          measuredAt: "2026-12-31T09:39:57Z"
          sleeping: 1930Mi
          source: NVMLProcess
          total: 8Gi
          weights: "987842478"
        sameAnswer: true
        serving:
          meanE2E: 27.532318ms
          meanTTFT: 20.507697ms
          requests: 6
        sleepingGrowth: "0"
        wake:
          count: 2
          max: 101.694284ms
          mean: 101.517658ms
          min: 101.341032ms
          p50: 101.517658ms
          p90: 101.658958ms
          p95: 101.676621ms
          p99: 101.690751ms
          stdev: 249.786µs
          total: 203.035316ms
    seed: 442307978
    spec:
      modelRef:
        name: qwen
      phases:
        batchSize: 1
        inputTokens: 16
        iterations: 2
        outputTokens: 4
      repeats: 1
      serving:
        burstiness: 1
        dataset:
          jsonLines:
            configMap:
              key: chats.jsonl
              name: prompts
        rates:
        - inf
        requests: 4
        route: Chat
        sampling:
          ignoreEOS: true
          repetitionPenalty: "1.1"
          temperature: "0.7"
      sleep:
        iterations: 2
      thresholds:
        maxWake: 1ms
    startTime: "2026-12-31T09:39:55Z"
    summary:
      decodeTokensPerSecond: "446.5"
      freed: 527Mi
      gpu: Simulated GPU
      meanWake: 101.5ms
      medianTTFT: 21.6ms
      outputTokensPerSecond: "839.2"
      rate: inf
kind: List
metadata:
  resourceVersion: ""
