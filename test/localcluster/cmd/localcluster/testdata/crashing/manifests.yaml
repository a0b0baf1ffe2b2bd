apiVersion: apps/v1
kind: Deployment
metadata: {name: crashing}
spec:
  selector:
    matchLabels: {app: crashing}
  template:
    metadata:
      labels: {app: crashing}
    spec:
      containers:
        - name: main
          image: unused
          command: [sh, -c, "(setsid sleep 601 &); echo out of tuna; exit 3"]
          readinessProbe:
            tcpSocket: {port: 8000}
