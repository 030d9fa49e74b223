# Not run: this file has been written without a Docker engine to start it on.
#
#   export POSTGRES_PASSWORD=... FLOWER_BASIC_AUTH=user:password INBOX=/path/to/files
#   docker compose up --detach --scale worker=2
#   docker compose run --rm worker ingest /inbox

x-tidemill: &tidemill
  build: .
  init: true
  restart: unless-stopped
  environment:
    TIDEMILL_DATABASE_URL: postgresql://tidemill@postgres/tidemill
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    TIDEMILL_BROKER_URL: redis://redis/0
    TIDEMILL_STORAGE_URL: /data/storage
    TIDEMILL_SHARED_FOLDERS: /inbox
    TIDEMILL_OWN_WORKERS: "0"
    FLOWER_BASIC_AUTH: ${FLOWER_BASIC_AUTH:?choose USER:PASSWORD}
  volumes:
    - storage:/data/storage
    - models:/data/models
    - ${INBOX:-./examples/files}:/inbox:ro
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: tidemill
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tidemill]
      interval: 2s
      retries: 30

  redis:
    image: redis:7.2
    restart: unless-stopped
    # The broker holds nothing that must be kept.
    command: [redis-server, --save, ""]

  worker:
    <<: *tidemill
    command: [worker]
    stop_grace_period: 2m
    # On a machine with the NVIDIA container toolkit:
    # gpus: all

  beat:
    <<: *tidemill
    command: [beat]

  flower:
    <<: *tidemill
    command: [flower, --address, 0.0.0.0]
    ports: ["127.0.0.1:5555:5555"]

volumes:
  database:
  storage:
  models:
