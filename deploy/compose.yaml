# Two replicas behind nginx, at localhost:8000: NOSKEW_API_KEY=... docker compose -f deploy/compose.yaml up
services:
  replica-a: &replica
    build: {context: .., target: serve}
    environment:
      NOSKEW_API_KEY: ${NOSKEW_API_KEY:?choose an API key}
    volumes: ["../models:/app/models:ro"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    cpus: 1
    mem_limit: 1g
    stop_grace_period: 30s
    restart: unless-stopped
  replica-b: *replica
  nginx:
    image: nginx:1.28-alpine
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    ports: ["127.0.0.1:8000:8080"]
    depends_on:
      replica-a: {condition: service_healthy}
      replica-b: {condition: service_healthy}
    restart: unless-stopped
