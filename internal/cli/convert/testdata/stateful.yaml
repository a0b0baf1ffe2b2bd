# A StatefulSet with a claim for each pod, a headless Service, and a start script in a ConfigMap.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: heron
  annotations: {reloader.stakater.com/auto: "true"}
spec:
  serviceName: heron-pods
  replicas: 2
  selector: {matchLabels: {app: heron}}
  template:
    metadata: {labels: {app: heron}}
    spec:
      containers:
      - name: vllm
        image: vllm/vllm-openai:v0.35.0
        command: [/scripts/start]
        args: [--max-num-seqs=8]
        env: [{name: HF_HOME, value: /cache}]
        resources: {limits: {nvidia.com/gpu: 1}}
        volumeMounts: [{name: cache, mountPath: /cache}, {name: scripts, mountPath: /scripts}]
      volumes: [{name: scripts, configMap: {name: heron, defaultMode: 0555}}]
  volumeClaimTemplates:
  - metadata: {name: cache}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: heron}
data:
  start: |
    #!/usr/bin/env bash
    set -eu
    echo "starting as $$"
    vllm serve org/heron --port 9000 "$@"
---
apiVersion: v1
kind: Service
metadata: {name: heron-pods}
spec: {clusterIP: None, selector: {app: heron}, ports: [{port: 9000}]}
