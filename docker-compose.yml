# Kafka and two Hooklog nodes, on this machine's ports 8080 and 8081.
# docs/operations.md says how to make the two secrets and start it.
name: hooklog

x-environment: &environment
  HOOKLOG_BROKERS: kafka:19092
  HOOKLOG_ADMIN_TOKEN: ${HOOKLOG_ADMIN_TOKEN:?put it in .env; openssl rand -hex 32 makes one}
  HOOKLOG_SECRET_KEY: ${HOOKLOG_SECRET_KEY:?put it in .env; openssl rand -hex 32 makes one}
  HOOKLOG_OLD_SECRET_KEYS: ${HOOKLOG_OLD_SECRET_KEYS:-}
  HOOKLOG_ALLOW_NETWORK: ${HOOKLOG_ALLOW_NETWORK:-}
  HOOKLOG_PUBLIC_URL: ${HOOKLOG_PUBLIC_URL:-http://localhost:8080}
  HOOKLOG_LOG_FORMAT: json

x-node: &node
  build:
    context: .
    dockerfile: cmd/hooklog/Dockerfile
  depends_on:
    kafka:
      condition: service_healthy
  healthcheck:
    test: ["CMD", "wget", "-q", "-Y", "off", "-O", "/dev/null", "http://127.0.0.1:8080/readyz"]
    interval: 5s
    timeout: 4s
    start_period: 2m
  restart: unless-stopped
  # Attempts in flight get --max-timeout to end, and requests ten seconds more.
  stop_grace_period: 60s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits:
    nofile: 65536

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: CONTROLLER://:29093,INSIDE://:19092,HOST://:9092
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      # A lone broker has no second copy, so its own topics are synced like Hooklog's.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: "1"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: "1"
    # The broker asks for no password, so only this machine may reach it.
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: ["CMD", "/opt/kafka/bin/kafka-topics.sh", "--bootstrap-server", "kafka:19092", "--list"]
      interval: 15s
      timeout: 15s
      start_period: 2m
    restart: unless-stopped
    stop_grace_period: 60s

  node1:
    <<: *node
    environment:
      <<: *environment
      HOOKLOG_ADVERTISE: http://node1:8080
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["node1:/data"]

  node2:
    <<: *node
    environment:
      <<: *environment
      HOOKLOG_ADVERTISE: http://node2:8080
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["node2:/data"]

volumes:
  kafka:
  node1:
  node2:
