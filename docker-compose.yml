# docker compose up --build --wait            the service, at http://127.0.0.1:8000
# docker compose up --wait --scale worker=4   more workers
# docker compose --profile kafka up --wait    also a Kafka consumer; see docs/kafka.md
name: tricklefit

x-tricklefit: &tricklefit
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis:
      condition: service_healthy

x-healthcheck: &healthcheck
  interval: 15s
  timeout: 15s
  retries: 3
  start_period: 120s

services:
  redis:
    image: redis:8
    # A power cut can leave zeros after the last line of the log, and Redis would refuse to start. They are no
    # part of a whole command, so nothing that was acknowledged goes with them.
    entrypoint:
      - sh
      - -c
      - |
        log=appendonlydir/$$(tail -n 1 appendonlydir/appendonly.aof.manifest 2>/dev/null | cut -d ' ' -f 2)
        if [ -f "$$log" ] && [ "$$(tail -c 1 "$$log" | od -An -tx1)" = " 00" ]; then
          truncate -s "-$$(tail -n 1 "$$log" | wc -c)" "$$log"
        fi
        exec docker-entrypoint.sh "$$@"
      - sh
    command: [
      redis-server,
      --appendonly, "yes",
      --appendfsync, always,
      --maxmemory-policy, noeviction,
      --save, "",
      --auto-aof-rewrite-min-size, 256mb,
      --rdbcompression, "no",
      --maxmemory, "${TRICKLEFIT_REDIS_MEMORY:-2gb}",
    ]
    restart: unless-stopped
    volumes: ["redis-data:/data"]
    networks: [queue]
    healthcheck:
      <<: *healthcheck
      # While it loads its data, Redis answers with an error, and redis-cli exits with 0 all the same.
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]

  api:
    <<: *tricklefit
    command: [api]
    environment:
      TRICKLEFIT_REDIS_URL: redis://redis:6379
      TRICKLEFIT_HOST: 0.0.0.0
      TRICKLEFIT_API_KEY: ${TRICKLEFIT_API_KEY:-}
      # Safe only because the port is published on loopback. Before you publish it further, remove this
      # line and set TRICKLEFIT_API_KEY.
      TRICKLEFIT_ALLOW_OPEN: "true"
      TRICKLEFIT_ALLOWED_HOSTS: api
    ports: ["127.0.0.1:${TRICKLEFIT_PORT:-8000}:8000"]
    networks: [default, queue]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: *tricklefit
    command: [worker]
    environment:
      TRICKLEFIT_REDIS_URL: redis://redis:6379
    networks: [queue]
    healthcheck:
      <<: *healthcheck
      test: [CMD, tricklefit, worker, --check]

  consumer:
    <<: *tricklefit
    profiles: [kafka]
    # Compose would ask for required variables even without the profile, so the command checks them.
    command:
      - consume
      - --brokers=${KAFKA_BROKERS:-}
      - --topic=${KAFKA_TOPIC:-}
      - ${TRICKLEFIT_MODEL:-}
    environment:
      TRICKLEFIT_URL: http://api:8000
      TRICKLEFIT_API_KEY: ${TRICKLEFIT_API_KEY:-}
      TRICKLEFIT_TARGET: ${TRICKLEFIT_TARGET:-}
    depends_on:
      api:
        condition: service_healthy

networks:
  # Redis has no password, so only these three services can reach it.
  queue:
    internal: true

volumes:
  redis-data:
