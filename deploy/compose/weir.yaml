# Passwords and the token come from the environment; see compose.yaml.
kafka:
  brokers: ["kafka:9092"]
clickhouse:
  addresses: ["clickhouse:9000"]
  username: weir
http:
  listen: ":8080"
registry:
  listen: ":7070"
  advertise: registry:7070
  addresses: ["registry:7070"]
