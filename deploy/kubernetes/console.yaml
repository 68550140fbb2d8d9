apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-console
spec:
  replicas: 1
  selector:
    matchLabels: {app: weir-console}
  template:
    metadata:
      labels: {app: weir-console}
    spec:
      containers:
        - name: weir
          args: [console, --config, /etc/weir/weir.yaml]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: weir-console
spec:
  selector: {app: weir-console}
  ports:
    - {name: http, port: 8080}
