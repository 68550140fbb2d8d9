apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-detect
spec:
  replicas: 2 # an active one and a standby
  selector:
    matchLabels: {app: weir-detect}
  template:
    metadata:
      labels: {app: weir-detect}
    spec:
      containers:
        - name: weir
          args: [detect, --config, /etc/weir/weir.yaml]
          resources:
            requests: {cpu: 250m, memory: 384Mi}
