apiVersion: apps/v1
kind: Deployment
metadata: {name: stubborn}
spec:
  selector:
    matchLabels: {app: stubborn}
  template:
    metadata:
      labels: {app: stubborn}
    spec:
      containers:
        - name: main
          image: unused
          # It ignores SIGTERM, and leaves an orphan in another session.
          command: [sh, -c, "trap '' TERM; (setsid sleep 601 &); sleep 602"]
