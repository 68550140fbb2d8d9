# One site with a Kafka cluster and a ClickHouse cluster. Every stage reads this file.
# Give secrets in the environment: WEIR_KAFKA__SASL__PASSWORD,
# WEIR_CLICKHOUSE__PASSWORD, WEIR_REGISTRY__TOKEN and WEIR_CONSOLE__PASSWORD.
# Give WEIR_REGISTRY__ADMIN_TOKEN to the registries and to admins alone.
site: core
kafka:
  brokers: ["kafka1.example.net:9093", "kafka2.example.net:9093", "kafka3.example.net:9093"]
  tls: {enabled: true}
  sasl: {mechanism: scram-sha-512, username: weir}
  partitions: 32
  replicas: 3
  retention: 3d
clickhouse:
  addresses: ["clickhouse1.example.net:9440", "clickhouse2.example.net:9440"]
  tls: {enabled: true}
  username: weir
  cluster: flows
collect:
  allow: [192.0.2.0/24, "2001:db8::/32"]
  sockets: 4
  buffer: 2GiB
http:
  listen: ":8080"
registry:
  listen: ":7070" # on each registry's host, also set registry.advertise
  addresses: ["registry1.example.net:7070", "registry2.example.net:7070"]
console:
  hosts: [weir.example.net]
