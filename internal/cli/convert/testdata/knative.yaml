# A Knative Service, whose container has no name and whose probe has no port.
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: kite}
spec:
  template:
    metadata:
      annotations: {autoscaling.knative.dev/max-scale: "3"}
    spec:
      containerConcurrency: 8
      timeoutSeconds: 600
      containers:
      - image: vllm/vllm-openai:v0.35.0
        args: [org/kite, --port=8080]
        ports: [{containerPort: 8080}]
        readinessProbe: {httpGet: {path: /health}}
        resources: {limits: {nvidia.com/gpu: 1}}
  traffic: [{latestRevision: true, percent: 100}]
