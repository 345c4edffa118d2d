# The layout of several machines, as containers: docker compose -f compose.several.yaml up --wait
# Kafka, Valkey and SeaweedFS are single nodes here, and only this file's network reaches them.
name: recsys-several

x-store-login: &store-login
  AWS_ACCESS_KEY_ID: recsys
  AWS_SECRET_ACCESS_KEY: ${STORE_SECRET:?choose a secret for the object store}

x-image: &image
  build: .
  init: true
  environment:
    <<: *store-login
    AWS_ENDPOINT_URL: http://store:8333
    AWS_EC2_METADATA_DISABLED: "true"
    RECSYS_API_KEY: ${RECSYS_API_KEY:?choose a key for the API}
    RECSYS_REDIS_URL: redis://redis:6379
    RECSYS_EVENTS: kafka://kafka:9092/events
    RECSYS_CONTROL: kafka://kafka:9092/recsys-control
    RECSYS_ARCHIVE: s3://recsys/site

# No part has a named volume: its data folder is a cache.
x-part: &part
  <<: *image
  restart: unless-stopped
  depends_on:
    redis: { condition: service_healthy }
    topics: { condition: service_completed_successfully }
    bucket: { condition: service_completed_successfully }

x-api: &api
  <<: *part
  command: [recsys, serve, --host, 0.0.0.0, --port, "8000"]

# The image's health check asks the API, which these do not run.
x-worker: &worker
  <<: *part
  healthcheck: { disable: true }

services:
  api-0:
    <<: *api
    ports: ["127.0.0.1:8000:8000"]
  api-1:
    <<: *api
    ports: ["127.0.0.1:8001:8000"]
  flow-0:
    <<: *worker
    command: [python, -m, bytewax.run, dataflows.all, -i, "0", -a, "flow-0:2101;flow-1:2101"]
  flow-1:
    <<: *worker
    command: [python, -m, bytewax.run, dataflows.all, -i, "1", -a, "flow-0:2101;flow-1:2101"]
  schedule:
    <<: *worker
    command: [python, -m, recsys.jobs.schedule]

  redis:
    image: valkey/valkey:9
    restart: unless-stopped
    command: [valkey-server, --appendonly, "yes", --aof-load-truncated, "no"]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 5s
    volumes: [redis:/data]

  kafka:
    image: apache/kafka:4.3.2
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 30s
      start_period: 60s
    volumes: [kafka:/var/lib/kafka/data]
  topics:
    image: apache/kafka:4.3.2
    depends_on:
      kafka: { condition: service_healthy }
    entrypoint: [sh, -ec]
    command:
      - |
        create="/opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists"
        $$create --topic events --partitions 4
        $$create --topic recsys-control --partitions 1

  store:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -s3, -master.telemetry=false]
    environment: *store-login
    volumes: [store:/data]
  bucket:
    <<: *image
    depends_on: [store]
    healthcheck: { disable: true }
    command:
      - timeout
      - "120"
      - sh
      - -c
      - until python -c "import s3fs; s3fs.S3FileSystem().makedirs('recsys', exist_ok=True)"; do sleep 2; done

volumes:
  redis:
  kafka:
  store:
