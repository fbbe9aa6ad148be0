# This file has not been tested. See docs/deployment.md.
name: toolcrib

services:
  toolcrib:
    build: ..
    init: true # Passes signals on, and reaps what upstream servers leave behind.
    restart: unless-stopped
    stop_grace_period: 30s
    deploy:
      replicas: 2
    environment:
      DOMAIN: ${DOMAIN:?Set DOMAIN in .env}
      DB_PASSWORD: ${DB_PASSWORD:?Set DB_PASSWORD in .env}
      TOOLCRIB_AUDIT_KEY: ${TOOLCRIB_AUDIT_KEY:?Set TOOLCRIB_AUDIT_KEY in .env}
      TOOLCRIB_ENCRYPTION_KEY: ${TOOLCRIB_ENCRYPTION_KEY:?Set TOOLCRIB_ENCRYPTION_KEY in .env}
      FORWARDED_ALLOW_IPS: "*" # No port is published, so requests come only from this network.
    volumes:
      - ./config:/etc/toolcrib:ro
    depends_on:
      db:
        condition: service_healthy
      cache:
        condition: service_started

  db:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: toolcrib
      POSTGRES_PASSWORD: ${DB_PASSWORD}
    volumes:
      - db:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=toolcrib]
      interval: 5s

  cache:
    image: redis:7
    restart: unless-stopped

  proxy:
    image: caddy:2
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    environment:
      DOMAIN: ${DOMAIN}
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

volumes:
  db:
  certificates:
