# HAProxy in front of replicas that share one Valkey. See docs/deployment.md.
#
#   echo "MOMENTAP_TOKEN=$(openssl rand -hex 32)" >> .env
#   docker compose up --build --wait
name: momentap

x-contained: &contained
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  proxy:
    <<: *contained
    image: haproxy:3.2-alpine
    ports: ["${MOMENTAP_PUBLISH:-127.0.0.1:8000}:8000"]
    volumes: ["./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro,z"]
    networks: [default, replicas]
    depends_on:
      replica:
        condition: service_healthy
    # A soft stop would wait for streams, which never end. Their clients resume.
    stop_signal: SIGTERM
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8000/healthz"]
      interval: 5s
      start_period: 30s

  replica:
    <<: *contained
    build: .
    command: [serve, --store, "redis://store:6379"]
    environment:
      MOMENTAP_TOKEN: &token "${MOMENTAP_TOKEN:?set it to a long secret, such as the output of openssl rand -hex 32}"
      MOMENTAP_STORE_PASSWORD: *token
    # Any other MOMENTAP_* setting of the service goes in this file.
    env_file:
      - path: deploy/replica.env
        required: false
    deploy:
      replicas: ${MOMENTAP_REPLICAS:-3}
    cap_drop: [ALL]
    networks: [replicas, store]
    depends_on:
      store:
        condition: service_healthy

  store:
    <<: *contained
    image: valkey/valkey:9-alpine
    # The token is its password. Every user of the host can read a command line, so that has only the hash.
    command:
      - sh
      - -c
      - >-
        exec docker-entrypoint.sh valkey-server
        --appendonly yes --appendfsync always --save "" --maxmemory-policy noeviction
        --user default on "#$$(printf %s "$$REDISCLI_AUTH" | sha256sum | cut -c -64)" allkeys allchannels allcommands
    environment:
      REDISCLI_AUTH: *token
    volumes: ["store:/data"]
    networks: [store]
    healthcheck:
      # Unlike PING, this fails while the data is loading.
      test: [CMD, valkey-cli, -e, DBSIZE]
      interval: 2s
      start_period: 5m

  prometheus:
    <<: *contained
    profiles: [metrics]
    image: prom/prometheus:v3.5.0
    volumes: ["./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro,z", "metrics:/prometheus"]
    secrets: [token]
    networks: [default, replicas]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      start_period: 30s

networks:
  replicas:
    internal: true
  store:
    internal: true

volumes:
  store:
  metrics:

secrets:
  token:
    environment: MOMENTAP_TOKEN
