# export TOKMEND_API_KEYS=$(openssl rand -hex 24)
# docker compose up                  trains on the CPU
# docker compose --profile gpu up    trains on the NVIDIA GPUs instead
name: tokmend

x-settings: &settings
  TOKMEND_REDIS_URL: ${TOKMEND_REDIS_URL:-redis://redis:6379/0}
  TOKMEND_ARTIFACTS_URL: ${TOKMEND_ARTIFACTS_URL:-}
  TOKMEND_ARTIFACT_DAYS: ${TOKMEND_ARTIFACT_DAYS:-}
  TOKMEND_SECRET_KEY: ${TOKMEND_SECRET_KEY:-}
  TOKMEND_ALLOWED_ROOTS: ${TOKMEND_ALLOWED_ROOTS:-}
  TOKMEND_MAX_BODY_BYTES: ${TOKMEND_MAX_BODY_BYTES:-}
  TOKMEND_MAX_UPLOAD_BYTES: ${TOKMEND_MAX_UPLOAD_BYTES:-}
  TOKMEND_MAX_BATCH_JOBS: ${TOKMEND_MAX_BATCH_JOBS:-}
  TOKMEND_MAX_QUEUED_JOBS: ${TOKMEND_MAX_QUEUED_JOBS:-}
  TOKMEND_CPU_SLOTS: ${TOKMEND_CPU_SLOTS:-}
  TOKMEND_GPUS_PER_SLOT: ${TOKMEND_GPUS_PER_SLOT:-}
  TOKMEND_LEASE_SECONDS: ${TOKMEND_LEASE_SECONDS:-}
  TOKMEND_STAGE_DEADLINE_SECONDS: ${TOKMEND_STAGE_DEADLINE_SECONDS:-}
  TOKMEND_MAX_ATTEMPTS: ${TOKMEND_MAX_ATTEMPTS:-}
  TOKMEND_MAX_RETRIES: ${TOKMEND_MAX_RETRIES:-}
  TOKMEND_RETRY_SECONDS: ${TOKMEND_RETRY_SECONDS:-}
  TOKMEND_MIN_FREE_DISK_BYTES: ${TOKMEND_MIN_FREE_DISK_BYTES:-}
  TOKMEND_WEBHOOK_SECRET: ${TOKMEND_WEBHOOK_SECRET:-}
  TOKMEND_WEBHOOK_ALLOW_INTERNAL: ${TOKMEND_WEBHOOK_ALLOW_INTERNAL:-}

x-part: &part
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    redis:
      condition: service_healthy

x-worker: &worker
  <<: *part
  environment:
    <<: *settings
    HF_TOKEN: ${HF_TOKEN:-}
  volumes:
    - data:/data
    - models:/models

x-check: &check
  interval: 30s
  timeout: 20s
  start_period: 2m

x-gpu-worker: &gpu-worker
  <<: *worker
  command: [worker, --queue, gpu]
  healthcheck:
    <<: *check
    test: [CMD, tokmend, worker, --queue, gpu, --check]

services:
  redis:
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --save, ""]
    restart: unless-stopped
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      start_period: 1m

  api:
    <<: *part
    command: [api]
    environment:
      <<: *settings
      TOKMEND_API_KEYS: ${TOKMEND_API_KEYS:-}
    ports:
      - ${TOKMEND_HOST:-127.0.0.1}:${TOKMEND_PORT:-8000}:8000
    volumes:
      - data:/data
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:8000/readyz")

  cpu-worker:
    <<: *worker
    command: [worker, --queue, cpu]
    healthcheck:
      <<: *check
      test: [CMD, tokmend, worker, --queue, cpu, --check]

  # The empty profile is on only while none is named. Compose leaves this one running when the gpu
  # profile starts later, so it watches for that worker, hands its stage back and stays down.
  gpu-worker-on-cpu:
    <<: *gpu-worker
    profiles: [""]
    restart: on-failure
    entrypoint:
      - tini
      - --
      - bash
      - -c
      - |
        (until getent hosts tokmend-gpu-worker >/dev/null; do sleep 5; done; kill $$$$) &
        exec tokmend "$$@"
      - bash

  gpu-worker:
    <<: *gpu-worker
    profiles: [gpu]
    shm_size: 8gb  # NCCL passes gradients through shared memory, of which Docker gives 64 MB.
    networks:
      default:
        aliases: [tokmend-gpu-worker]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

volumes:
  redis:
  data:
  models:
