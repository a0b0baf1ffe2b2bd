# Catnap's shape, without Catnap.
apiVersion: v1
kind: Namespace
metadata: {name: catnap-system}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: baskets.test.catnap.dev}
spec:
  group: test.catnap.dev
  scope: Namespaced
  names: {kind: Basket, plural: baskets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, namespace: catnap-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/component: gateway}
    spec:
      containers:
        - name: gateway
          image: unused
          command: [hostname-server]
          ports: [{name: http, containerPort: 8000}]
          readinessProbe:
            httpGet: {port: http}
            timeoutSeconds: 10
