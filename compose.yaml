# The server with PostgreSQL. docs/deploying.md says how to run it.
services:
  sandhost:
    build: .
    environment:
      SANDHOST_DATABASE: postgresql://sandhost@postgres/sandhost
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
      SANDHOST_METRICS_TOKEN: ${SANDHOST_METRICS_TOKEN:-}
    # It speaks plain HTTP, so only a proxy on this machine that does TLS should reach it.
    ports: ["127.0.0.1:8750:8750"]
    volumes: ["./deploy/operator:/etc/sandhost:ro"]
    depends_on:
      postgres: { condition: service_healthy }
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 35s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: sandhost
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, as the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=sandhost]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
