# Passwords and the token come from the secret; see kustomization.yaml.
kafka:
  brokers: ["kafka.default.svc:9092"]
  partitions: 16
  replicas: 3
clickhouse:
  addresses: ["clickhouse:9000"]
  username: weir
http:
  listen: ":8080"
registry:
  listen: ":7070"
  addresses: ["weir-registry:7070"]
console:
  hosts: [weir-console]
