# docker compose up                            one server with the demo datasets, at http://127.0.0.1:8000
# docker compose --profile replicas up proxy   PostgreSQL and three replicas, at http://127.0.0.1:8080
# docker compose --profile cluster up head     PostgreSQL and three Ray nodes, at http://127.0.0.1:8090
name: vicino

x-server: &server
  build: .
  init: true
  restart: unless-stopped
  # The server drains for up to 30 seconds.
  stop_grace_period: 40s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  # Ports are published on 127.0.0.1 only. Set VICINO_API_KEY before you publish one more widely.
  VICINO_ALLOW_OPEN: "true"
  VICINO_API_KEY: ${VICINO_API_KEY:-}
  VICINO_READ_KEY: ${VICINO_READ_KEY:-}
  VICINO_ALLOWED_HOSTS: ${VICINO_ALLOWED_HOSTS:-vicino,proxy}
  VICINO_WORKERS: ${VICINO_WORKERS:-1}
  VICINO_DEMO: ${VICINO_DEMO:-true}

x-replica: &replica
  <<: *server
  profiles: [replicas]
  environment:
    <<: *settings
    VICINO_DATABASE_URL: postgresql://vicino@postgres/vicino
    PGPASSWORD: &password ${POSTGRES_PASSWORD:-vicino}
  depends_on:
    postgres: {condition: service_healthy}

x-node: &node
  <<: *server
  build: {context: ., args: {EXTRAS: "files,postgres,ray"}}
  profiles: [cluster]
  # Ray passes large batches through shared memory.
  shm_size: 1gb
  environment:
    <<: *settings
    VICINO_DATABASE_URL: postgresql://vicino@postgres/vicino
    PGPASSWORD: *password
    # Whoever has this can run code on every node. It has no default, and a node does not start without it.
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:-}

services:
  vicino:
    <<: *server
    environment: *settings
    ports: ["127.0.0.1:${VICINO_PORT:-8000}:8000"]
    volumes: ["data:/data"]

  postgres:
    image: postgres:15
    profiles: [replicas, cluster]
    restart: unless-stopped
    environment:
      POSTGRES_USER: vicino
      POSTGRES_PASSWORD: *password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=vicino]
      interval: 2s
      retries: 60

  replica1:
    <<: *replica
    volumes: ["cache1:/data"]
  replica2:
    <<: *replica
    volumes: ["cache2:/data"]
  replica3:
    <<: *replica
    volumes: ["cache3:/data"]

  proxy:
    image: haproxy:lts
    profiles: [replicas]
    restart: unless-stopped
    ports: ["127.0.0.1:${PROXY_PORT:-8080}:8080"]
    volumes: ["./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    depends_on: [replica1, replica2, replica3]

  # A server needs a node on its own machine, so this container runs both. Ray's ports are not published.
  head:
    <<: *node
    entrypoint: [sh, -c, "vicino node --host head --cores 0 & exec vicino serve --ray-address head:6379"]
    ports: ["127.0.0.1:${CLUSTER_PORT:-8090}:8000"]
    volumes: ["head:/data"]
    depends_on:
      postgres: {condition: service_healthy}
      worker1: {condition: service_started}
      worker2: {condition: service_started}
  worker1:
    <<: *node
    command: [node, --host, worker1, --join, "head:6379"]
    healthcheck: {disable: true}
    volumes: ["shards1:/data"]
  worker2:
    <<: *node
    command: [node, --host, worker2, --join, "head:6379"]
    healthcheck: {disable: true}
    volumes: ["shards2:/data"]

volumes:
  head:
  shards1:
  shards2:
  data:
  postgres:
  cache1:
  cache2:
  cache3:
