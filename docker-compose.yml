# Kafka, the workers and the console on one machine. See docs/kafka.md.

x-vetoline: &vetoline
  build: .
  restart: unless-stopped
  # A worker finishes the judge calls in hand before it exits.
  stop_grace_period: 40s
  volumes:
    - ${PROJECT:-./cli/starter}:/project:ro

x-healthcheck: &healthcheck
  test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4318/healthz')"]
  interval: 10s
  timeout: 5s
  retries: 6
  start_period: 30s

x-environment: &environment
  VETOLINE_KAFKA: kafka:19092
  VETOLINE_GRADERS: ${GRADERS:-graders-checks.yaml}
  VETOLINE_POLICY: ${POLICY:-policy-checks.json}
  VETOLINE_TOKEN: ${VETOLINE_TOKEN:?set it to a secret that your applications will send}

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    # Setting any one of these discards the image's defaults, so all are here.
    environment:
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_NODE_ID: "1"
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:29093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
      KAFKA_LISTENERS: CONTROLLER://:29093,HOST://:9092,PLAINTEXT://:19092
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,PLAINTEXT://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,HOST:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    healthcheck:
      <<: *healthcheck
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      timeout: 15s

  intake:
    <<: *vetoline
    command: serve --role intake --role assembler --http 4318 --host 0.0.0.0
    environment: *environment
    ports: ["127.0.0.1:4318:4318"]
    healthcheck: *healthcheck
    depends_on:
      kafka: {condition: service_healthy}

  worker:
    <<: *vetoline
    command: >-
      serve --role checks --role judges --role resolver --role monitor --http 4318 --host 0.0.0.0
    environment:
      <<: *environment
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
    healthcheck: *healthcheck
    depends_on:
      intake: {condition: service_healthy}

  console:
    <<: *vetoline
    command: console --port 8340 --host 0.0.0.0
    environment:
      VETOLINE_KAFKA: kafka:19092
      VETOLINE_CONSOLE_TOKEN:
    ports: ["127.0.0.1:8340:8340"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8340/healthz')"]
    depends_on:
      intake: {condition: service_healthy}

volumes:
  kafka:
