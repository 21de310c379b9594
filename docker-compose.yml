# Make a key once. It stays in .env, where you and every later compose command can read it:
#   grep -qs ^EMSERVICE_API_KEYS= .env || (umask 077; printf '\nEMSERVICE_API_KEYS=%s\n' "$(openssl rand -hex 24)" >> .env)
# Then:
#   docker compose up --build --scale emservice-worker=2
# With a Dask cluster, put EMSERVICE_DASK_ADDRESS=tcp://emservice-dask-scheduler:8786 in .env too, and:
#   docker compose --profile cluster up --build --scale emservice-dask-worker=4
name: emservice

# Each comes from the environment or .env, and an empty one has its default. They are listed because
# env_file would miss the environment, and hand the containers every other secret in .env.
x-emservice-settings: &settings
  EMSERVICE_REDIS_URL: redis://emservice-redis:6379/0
  EMSERVICE_PREFIX: ${EMSERVICE_PREFIX:-}
  EMSERVICE_DATA_DIR: ${EMSERVICE_DATA_DIR:-}
  EMSERVICE_STORAGE_URL: ${EMSERVICE_STORAGE_URL:-/home/emservice/files}
  EMSERVICE_SOURCES_URL: ${EMSERVICE_SOURCES_URL:-}
  EMSERVICE_DASK_ADDRESS: ${EMSERVICE_DASK_ADDRESS:-}
  EMSERVICE_CORS_ORIGINS: ${EMSERVICE_CORS_ORIGINS:-}
  EMSERVICE_WEBHOOK_URLS: ${EMSERVICE_WEBHOOK_URLS:-}
  EMSERVICE_WEBHOOK_SECRET: ${EMSERVICE_WEBHOOK_SECRET:-}
  EMSERVICE_ROOT_PATH: ${EMSERVICE_ROOT_PATH:-}
  EMSERVICE_LOG_LEVEL: ${EMSERVICE_LOG_LEVEL:-}
  EMSERVICE_THREADS: ${EMSERVICE_THREADS:-}
  EMSERVICE_MEMORY_BYTES: ${EMSERVICE_MEMORY_BYTES:-}
  EMSERVICE_LEASE_SECONDS: ${EMSERVICE_LEASE_SECONDS:-}
  EMSERVICE_CHECKPOINT_SECONDS: ${EMSERVICE_CHECKPOINT_SECONDS:-}
  EMSERVICE_MAX_ATTEMPTS: ${EMSERVICE_MAX_ATTEMPTS:-}
  EMSERVICE_RETENTION_SECONDS: ${EMSERVICE_RETENTION_SECONDS:-}
  EMSERVICE_CACHE_BYTES: ${EMSERVICE_CACHE_BYTES:-}
  EMSERVICE_DISK_CACHE_BYTES: ${EMSERVICE_DISK_CACHE_BYTES:-}
  EMSERVICE_MAX_BODY_BYTES: ${EMSERVICE_MAX_BODY_BYTES:-}
  EMSERVICE_MAX_SPEC_BYTES: ${EMSERVICE_MAX_SPEC_BYTES:-}
  EMSERVICE_MAX_UPLOAD_BYTES: ${EMSERVICE_MAX_UPLOAD_BYTES:-}
  EMSERVICE_MAX_ROWS: ${EMSERVICE_MAX_ROWS:-}
  EMSERVICE_MAX_COLUMNS: ${EMSERVICE_MAX_COLUMNS:-}
  EMSERVICE_MAX_COMPONENTS: ${EMSERVICE_MAX_COMPONENTS:-}
  EMSERVICE_MAX_TERMS: ${EMSERVICE_MAX_TERMS:-}
  EMSERVICE_MAX_CANDIDATES: ${EMSERVICE_MAX_CANDIDATES:-}
  EMSERVICE_MAX_FORECAST_STEPS: ${EMSERVICE_MAX_FORECAST_STEPS:-}
  EMSERVICE_MAX_QUEUED_JOBS: ${EMSERVICE_MAX_QUEUED_JOBS:-}
  EMSERVICE_MAX_STORED_BYTES: ${EMSERVICE_MAX_STORED_BYTES:-}
  EMSERVICE_MAX_JOB_MEMORY_BYTES: ${EMSERVICE_MAX_JOB_MEMORY_BYTES:-}
  EMSERVICE_MAX_RESULT_BYTES: ${EMSERVICE_MAX_RESULT_BYTES:-}
  EMSERVICE_MAX_REQUEST_MEMORY_BYTES: ${EMSERVICE_MAX_REQUEST_MEMORY_BYTES:-}
  EMSERVICE_MAX_REQUEST_SECONDS: ${EMSERVICE_MAX_REQUEST_SECONDS:-}
  EMSERVICE_MAX_SLOW_REQUESTS: ${EMSERVICE_MAX_SLOW_REQUESTS:-}
  EMSERVICE_MAX_PROGRESS_ITEMS: ${EMSERVICE_MAX_PROGRESS_ITEMS:-}
  EMSERVICE_MAX_WAIT_SECONDS: ${EMSERVICE_MAX_WAIT_SECONDS:-}

services:
  emservice-api:
    build: .
    command: ["emservice", "api", "--host", "0.0.0.0", "--port", "8000"]
    environment:
      <<: *settings
      EMSERVICE_API_KEYS: ${EMSERVICE_API_KEYS:?Put a secret in .env, as the first lines of docker-compose.yml show}
    volumes:
      - emservice-files:/home/emservice/files
    ports:
      - "127.0.0.1:${PORT:-8000}:8000"
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 3m
    depends_on:
      emservice-redis:
        condition: service_healthy
    restart: unless-stopped

  emservice-worker:
    build: .
    command: ["emservice", "worker"]
    environment: *settings
    volumes:
      - emservice-files:/home/emservice/files
    healthcheck:
      test: ["CMD", "emservice", "worker", "--check"]
      interval: 30s
      start_period: 3m
    depends_on:
      emservice-redis:
        condition: service_healthy
    init: true
    stop_grace_period: 15s
    restart: unless-stopped

  emservice-redis:
    image: redis:7
    command:
      ["redis-server", "--appendonly", "yes", "--appendfsync", "always", "--save", "",
       "--rdbcompression", "no", "--maxmemory-policy", "noeviction"]
    volumes:
      - redis-data:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 2s
      start_period: 5m
    restart: unless-stopped

  # Whoever reaches the scheduler can run code on the cluster, so no port of it is published.
  emservice-dask-scheduler:
    profiles: ["cluster"]
    build: .
    command: ["dask", "scheduler", "--host", "0.0.0.0", "--port", "8786", "--no-dashboard"]
    init: true
    restart: unless-stopped

  emservice-dask-worker:
    profiles: ["cluster"]
    build: .
    command: ["dask", "worker", "tcp://emservice-dask-scheduler:8786", "--no-dashboard"]
    volumes:
      - emservice-files:/home/emservice/files:ro
    depends_on:
      - emservice-dask-scheduler
    init: true
    restart: unless-stopped

volumes:
  redis-data:
  emservice-files:
