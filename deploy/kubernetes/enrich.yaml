# A StatefulSet keeps each pod's name, and so its slot and its partitions, across a restart.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weir-enrich
spec:
  serviceName: weir-enrich
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: weir-enrich}
  template:
    metadata:
      labels: {app: weir-enrich}
    spec:
      containers:
        - name: weir
          args: [enrich, --config, /etc/weir/weir.yaml]
          resources:
            requests: {cpu: "1", memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: weir-enrich
spec:
  selector: {app: weir-enrich}
  clusterIP: None
---
# Scales on lag. It needs KEDA; without that, delete this and set replicas above.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: weir-enrich
spec:
  scaleTargetRef: {kind: StatefulSet, name: weir-enrich}
  minReplicaCount: 2
  maxReplicaCount: 16 # kafka.partitions
  triggers:
    - type: kafka
      metadata:
        # KEDA dials from its own namespace, so this name, and those that the
        # brokers advertise, must be whole.
        bootstrapServers: kafka.default.svc:9092
        offsetResetPolicy: earliest # as a worker reads a partition that has no offset
        consumerGroup: weir.enrich
        topic: weir.flows
        lagThreshold: "200000" # datagrams for each worker
