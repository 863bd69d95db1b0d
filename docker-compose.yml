# The whole backbone on one machine:  docker compose up --build --wait
# Agents on the host then need only AER_KAFKA=localhost:9092.
# Rules and webhooks are set in deploy/aer.toml.
#
# Kafka here has one node and no authentication, so every port is published on loopback alone.
# AER_CLICKHOUSE_PASSWORD replaces the default password. It goes into a URL, so use letters and digits.
# The server's tokens are local-read and local-write, unless AER_READ_TOKEN and AER_WRITE_TOKEN are set.
# It answers to localhost, and to the names in AER_ALLOWED_HOSTS. See docs/reference/access.md.

x-aer: &aer
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  environment: &settings
    AER_HOME: /var/lib/aer
    AER_CONFIG: /etc/aer/aer.toml
    AER_KAFKA: kafka:19092
    AER_CLICKHOUSE: http://aer:${AER_CLICKHOUSE_PASSWORD:-aer}@clickhouse:8123

x-checked: &checked
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

# The process touches this file while its loop turns, so one that hangs is reported as well as one that dies.
x-heartbeat: &heartbeat
  <<: *checked
  test: ["CMD-SHELL", "find /tmp/heartbeat -mmin -1 | grep -q ."]

services:
  kafka:
    image: apache/kafka:4.1.2
    restart: unless-stopped
    stop_grace_period: 30s
    ports:
      - "127.0.0.1:9092:9092"
    environment:
      CLUSTER_ID: YWVyLWNvbXBvc2Uta3JhZg
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      # Not localhost, which some clients try over IPv6 first, where the port is not published.
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # aer creates its topics, each with its own retention and message size.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *checked
      test: ["CMD", "/opt/kafka/bin/kafka-topics.sh", "--bootstrap-server", "kafka:19092", "--list"]
      timeout: 20s

  clickhouse:
    image: clickhouse/clickhouse-server:26.11
    restart: unless-stopped
    stop_grace_period: 30s
    ports:
      - "127.0.0.1:8123:8123"
    environment:
      CLICKHOUSE_USER: aer
      CLICKHOUSE_PASSWORD: ${AER_CLICKHOUSE_PASSWORD:-aer}
    ulimits:
      nofile:
        soft: 262144
        hard: 262144
    volumes:
      - clickhouse:/var/lib/clickhouse
    healthcheck:
      <<: *checked
      test: ["CMD", "wget", "--quiet", "--output-document=-", "http://127.0.0.1:8123/ping"]

  # No home volume: a processor's state is in Kafka's changelog topics, and replicas must not share a home.
  processors:
    <<: *aer
    command: ["process", "--heartbeat", "/tmp/heartbeat"]
    volumes:
      - ./deploy:/etc/aer:ro
    deploy:
      replicas: 2
    healthcheck: *heartbeat
    depends_on:
      kafka:
        condition: service_healthy

  sink:
    <<: *aer
    command: ["sink", "--heartbeat", "/tmp/heartbeat"]
    volumes:
      - ./deploy:/etc/aer:ro
      - sink:/var/lib/aer  # holds the webhook outbox
    healthcheck: *heartbeat
    depends_on:
      kafka:
        condition: service_healthy
      clickhouse:
        condition: service_healthy

  server:
    <<: *aer
    command: ["serve", "--host", "0.0.0.0", "--port", "7070"]
    environment:
      <<: *settings
      AER_READ_TOKEN: ${AER_READ_TOKEN:-local-read}
      AER_WRITE_TOKEN: ${AER_WRITE_TOKEN:-local-write}
      # Never empty: anyone can know the default tokens, so only this list keeps out a page with a rebound name.
      AER_ALLOWED_HOSTS: ${AER_ALLOWED_HOSTS:-server}
    ports:
      - "127.0.0.1:7070:7070"
    volumes:
      - ./deploy:/etc/aer:ro
      - server:/var/lib/aer
    healthcheck:
      <<: *checked
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:7070/health', timeout=5)"]
    depends_on:
      clickhouse:
        condition: service_healthy
      # After the sink, so that the two do not migrate a new database at once.
      sink:
        condition: service_healthy

volumes:
  kafka:
  clickhouse:
  sink:
  server:
