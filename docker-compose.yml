# EMSERVICE_API_KEYS=$(openssl rand -hex 24) docker compose up --build --scale worker=2
name: emservice

services:
  api:
    build: .
    command: ["emservice", "api", "--host", "0.0.0.0", "--port", "8000"]
    environment:
      EMSERVICE_REDIS_URL: redis://redis:6379/0
      EMSERVICE_API_KEYS: ${EMSERVICE_API_KEYS:?Set it to a secret, such as the output of openssl rand -hex 24}
    ports:
      - "127.0.0.1:${PORT:-8000}:8000"
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 3m
    depends_on:
      redis:
        condition: service_healthy
    restart: unless-stopped

  worker:
    build: .
    command: ["emservice", "worker"]
    environment:
      EMSERVICE_REDIS_URL: redis://redis:6379/0
      EMSERVICE_THREADS: ${EMSERVICE_THREADS:-}
    healthcheck:
      test: ["CMD", "emservice", "worker", "--check"]
      interval: 30s
      start_period: 3m
    depends_on:
      redis:
        condition: service_healthy
    init: true
    stop_grace_period: 15s
    restart: unless-stopped

  redis:
    image: redis:7
    command:
      ["redis-server", "--appendonly", "yes", "--appendfsync", "always", "--save", "", "--rdbcompression", "no", "--maxmemory-policy", "noeviction"]
    volumes:
      - redis-data:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 2s
      start_period: 5m
    restart: unless-stopped

volumes:
  redis-data:
