apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-registry
spec:
  replicas: 2 # a leader and a standby
  selector:
    matchLabels: {app: weir-registry}
  template:
    metadata:
      labels: {app: weir-registry}
    spec:
      containers:
        - name: weir
          args: [registry, --config, /etc/weir/weir.yaml, --set, "registry.advertise=[$(POD_IP)]:7070"] # IPv4 or IPv6
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: WEIR_REGISTRY__ADMIN_TOKEN, valueFrom: {secretKeyRef: {name: weir-admin, key: token, optional: true}}}
---
apiVersion: v1
kind: Service
metadata:
  name: weir-registry
spec:
  selector: {app: weir-registry}
  ports:
    - {name: grpc, port: 7070}
