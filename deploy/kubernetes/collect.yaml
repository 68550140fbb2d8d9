apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-collect
spec:
  replicas: 2
  selector:
    matchLabels: {app: weir-collect}
  template:
    metadata:
      labels: {app: weir-collect}
    spec:
      containers:
        - name: weir
          args: [collect, --config, /etc/weir/weir.yaml]
          resources:
            requests: {cpu: 500m, memory: 768Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: weir-collect
spec:
  selector: {app: weir-collect}
  type: LoadBalancer
  externalTrafficPolicy: Local # exporters are told apart by their source address
  sessionAffinity: ClientIP
  ports:
    - {name: netflow, port: 2055, protocol: UDP}
    - {name: ipfix, port: 4739, protocol: UDP}
    - {name: sflow, port: 6343, protocol: UDP}
    - {name: bmp, port: 10179}
