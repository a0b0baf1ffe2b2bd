# What the suite adds to a cluster. It fills in the image.
apiVersion: v1
kind: Namespace
metadata:
  name: catnap-e2e
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu.sim.catnap.dev
spec:
  selectors:
  - cel: {expression: device.driver == "gpu.sim.catnap.dev"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: simulated-gpus
  namespace: catnap-e2e
spec:
  selector:
    matchLabels: {app: simulated-gpus}
  template:
    metadata:
      labels: {app: simulated-gpus}
    spec:
      containers:
      - name: plugins
        image: $IMAGE
        command: [fixture, gpus, $(NODE)]
        env:
        - name: NODE
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        volumeMounts:
        - {name: gpus, mountPath: /run/simulated-gpus}
        - {name: cdi, mountPath: /run/cdi}
        - {name: sockets, mountPath: /var/lib/kubelet/plugins_registry}
      volumes:
      - {name: gpus, hostPath: {path: /run/simulated-gpus, type: DirectoryOrCreate}}
      - {name: cdi, hostPath: {path: /run/cdi, type: DirectoryOrCreate}}
      - {name: sockets, hostPath: {path: /var/lib/kubelet/plugins_registry}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: relay
  namespace: catnap-e2e
spec:
  selector:
    matchLabels: {app: relay}
  template:
    metadata:
      labels: {app: relay}
    spec:
      containers:
      - name: relay
        image: $IMAGE
        # On loopback, only kubectl port-forward reaches it.
        command: [fixture, relay, "127.0.0.1:3128"]
