# These rules work under any job name. Scrape with `honor_labels: true`, so that `namespace` is the model's namespace.
groups:
- name: catnap.system
  rules:
  - alert: CatnapNoLeader
    expr: absent(leader_election_master_status{name="catnap-operator"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No Catnap operator leads, or none is scraped.
      description: >-
        Nothing sleeps or scales, and requests to a model with no pod, or to a sleeper in a pool, are held.
        Mend: read the events and logs of the catnap-operator pods, and let Prometheus reach their port 9751, with the token of the Secret catnap-metrics-token.
  - alert: CatnapNoGateway
    expr: max(leader_election_master_status{name="catnap-operator"}) == 1 unless sum(catnap_gateways{reachable=~"true|false"}) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No Catnap gateway is ready.
      description: >-
        Only models that have a pod answer, through their own Service, and none scales to zero.
        Mend: read the events and logs of the catnap-gateway pods.
  - alert: CatnapGatewayUnreachable
    expr: max(catnap_gateways{reachable="false"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The Catnap operator cannot reach a gateway.
      description: >-
        A request that waits there brings no pod, so no model is scaled to zero.
        Mend: let the operator reach port 9750 of the gateway's pods.

- name: catnap.models
  rules:
  - alert: CatnapModelStalled
    expr: |-
      max by (namespace, model) (
        catnap_model_condition{condition="Stalled", status="True"} or catnap_model_condition{condition="Hung", reason="DriverHung"}
      )
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: A model cannot serve, or its GPU's driver hangs, until someone mends it.
      description: >-
        Mend: `kubectl describe mdep -n {{ $labels.namespace }} {{ $labels.model }}`
        names the cause in the Stalled or Hung condition.
  - alert: CatnapModelNotReady
    expr: |-
      max by (namespace, model) (catnap_model_condition{condition="Ready", status!="True"})
      unless on (namespace, model) catnap_model_condition{condition="Stalled", status="True"}
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: A model has not been ready for half an hour.
      description: >-
        Mend: `kubectl describe mdep -n {{ $labels.namespace }} {{ $labels.model }}`
        says in the Ready condition what it waits for, such as a node with a free GPU.
  - alert: CatnapSleepIneffective
    expr: |-
      max by (namespace, model, condition) (
        catnap_model_condition{condition=~"SleepBlocked|SleepIncomplete|SleepLevelAbandoned|VersionDefect", status="True"}
      )
    for: 30m
    labels: {severity: info}
    annotations:
      summary: A model keeps GPU memory that sleep should free.
      description: >-
        Mend: `kubectl describe mdep -n {{ $labels.namespace }} {{ $labels.model }}`
        names the memory limit, sleep level or vLLM release to change in the {{ $labels.condition }} condition.
  - alert: CatnapEngineRestarting
    expr: sum by (namespace, model) (increase(catnap_model_engine_failures_total[30m])) > 2.5
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: A model's engines have failed three times or more in half an hour.
      description: >-
        Mend: `kubectl events -n {{ $labels.namespace }} --for mdep/{{ $labels.model }}`
        has the engine's errors. If only sleeps or wakes fail, try the other sleep.level.
  - alert: CatnapRequestsFailing
    expr: |-
      sum by (namespace, model) (rate(catnap_requests_total{outcome=~"failed|overloaded|timed_out"}[10m]))
      / sum by (namespace, model) (rate(catnap_requests_total{outcome!~"cancelled|refused"}[10m]))
      > 0.05
    # This is longer than the rate's window, so that a single spike does not fire the alert.
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: More than 5% of a model's requests fail.
      description: >-
        Mend: see the outcome of catnap_requests_total for {{ $labels.namespace }}/{{ $labels.model }}.
        For timed_out, raise wake.timeout or sleep.minAwakeReplicas; for overloaded, wake.maxHeld; for failed, read the pod's log.

- name: catnap.pools
  rules:
  - alert: CatnapPoolBlocked
    expr: max by (namespace, pool, condition) (catnap_pool_condition{condition=~"Stalled|MemberBlocked", status="True"})
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: A pool cannot give a member its GPU.
      description: >-
        Mend: `kubectl describe gpupool -n {{ $labels.namespace }} {{ $labels.pool }}`
        says in the {{ $labels.condition }} condition what is missing, or how much memory.
  - alert: CatnapPoolThrashing
    # Frequent evictions alone are how a pool that pauses keeps waits short.
    expr: |-
      sum by (namespace, model) (increase(catnap_model_evictions_total[10m])) > 10
      and
      sum by (namespace, model) (rate(catnap_request_wait_seconds_sum[10m]))
      / sum by (namespace, model) (rate(catnap_request_wait_seconds_count[10m]))
      > 5
    for: 20m
    labels: {severity: warning}
    annotations:
      summary: A model loses its shared GPU more than once a minute, and its callers wait long for it.
      description: >-
        The callers of {{ $labels.namespace }}/{{ $labels.model }} keep waiting for swaps.
        Mend: give its pool more claims, remove any pauseObstacle in the pool's status, or take the model out of the pool.
