apiVersion: apps/v1
kind: Deployment
metadata: {name: unschedulable}
spec:
  selector:
    matchLabels: {app: unschedulable}
  template:
    metadata:
      labels: {app: unschedulable}
    spec:
      nodeSelector: {zone: nowhere}
      containers:
        - {name: main, image: unused}
