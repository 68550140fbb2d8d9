# Apache Kafka, ClickHouse and each stage, on one host:
#
#   export CLICKHOUSE_PASSWORD=... REGISTRY_TOKEN=... CONSOLE_PASSWORD=...
#   docker compose up --detach --scale enrich=2
#   docker compose exec console weir status --config /etc/weir/weir.yaml
name: weir

x-stage: &stage
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 30s
  volumes: ["./weir.yaml:/etc/weir/weir.yaml:ro"]
  environment: &environment
    WEIR_CLICKHOUSE__PASSWORD: ${CLICKHOUSE_PASSWORD:?}
    WEIR_REGISTRY__TOKEN: ${REGISTRY_TOKEN:?}
    WEIR_CONSOLE__PASSWORD: ${CONSOLE_PASSWORD:?}
    WEIR_HTTP__METRICS_TOKEN: ${METRICS_TOKEN:-} # for Prometheus
  depends_on:
    kafka: {condition: service_healthy}
    clickhouse: {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server localhost:9092
      interval: 1m
      start_period: 2m

  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: weir
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?}
    volumes: ["clickhouse:/var/lib/clickhouse"]
    ulimits: {nofile: 262144}
    healthcheck:
      test: wget --quiet --spider http://127.0.0.1:8123/ping
      interval: 1m
      start_period: 2m

  registry:
    <<: *stage
    command: [registry, --config, /etc/weir/weir.yaml]
    environment:
      <<: *environment
      # With this set, drain, ban and push by `docker compose exec registry weir ...`.
      WEIR_REGISTRY__ADMIN_TOKEN: ${REGISTRY_ADMIN_TOKEN:-}

  # Weir tells exporters apart by their source address. Docker keeps it for
  # traffic from other hosts, but not for traffic through its userland proxy.
  collect:
    <<: *stage
    command: [collect, --config, /etc/weir/weir.yaml]
    ports: ["2055:2055/udp", "4739:4739/udp", "6343:6343/udp", "10179:10179/tcp"]

  enrich:
    <<: *stage
    command: [enrich, --config, /etc/weir/weir.yaml]

  detect:
    <<: *stage
    command: [detect, --config, /etc/weir/weir.yaml]

  console:
    <<: *stage
    command: [console, --config, /etc/weir/weir.yaml]
    ports: ["127.0.0.1:8080:8080"]

volumes:
  kafka:
  clickhouse:
