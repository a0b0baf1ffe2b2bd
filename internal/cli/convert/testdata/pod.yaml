# A bare Pod, as kubectl get -o yaml prints it.
apiVersion: v1
kind: Pod
metadata:
  name: wren
  uid: 5d0c8a52-1d0b-4d0e-8f57-0a4f7e0f2b11
  labels: {run: wren}
  annotations: {cni.projectcalico.org/podIP: 10.0.0.7/32}
spec:
  nodeName: gpu-3
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  restartPolicy: Never
  containers:
  - name: wren
    image: vllm/vllm-openai:v0.35.0
    args: [--model, org/wren]
    resources: {limits: {nvidia.com/gpu: "1"}}
    volumeMounts: [{name: kube-api-access-x7k2p, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]
  volumes:
  - name: kube-api-access-x7k2p
    projected: {sources: [{serviceAccountToken: {path: token}}]}
status: {phase: Running}
