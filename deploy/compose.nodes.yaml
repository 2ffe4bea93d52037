# PostgreSQL, two nodes and a proxy; see docs/postgresql.md.
# Put POSTGRES_PASSWORD and PARLEY_SECRET_KEY in deploy/.env, and then:
#   docker compose -f deploy/compose.nodes.yaml up -d --build
name: parley-nodes

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  # Keys, such as OPENAI_API_KEY and TELEGRAM_BOT_TOKEN.
  env_file: [.env]
  environment:
    PARLEY_DATABASE_URL: postgres://parley:${POSTGRES_PASSWORD:?set it in deploy/.env, in letters and digits}@database:5432/parley
    PARLEY_SECRET_KEY: ${PARLEY_SECRET_KEY:?set it in deploy/.env to a long random text}
    PARLEY_WORKSPACES: /workspaces
  # Each node has its own /data, which the image makes a volume, and shares these.
  volumes:
    - config:/data/config
    - skills:/data/skills
    - knowledge:/data/knowledge
    - workspaces:/workspaces
  depends_on:
    database:
      condition: service_healthy
  # Longer than limits.drainSeconds (20), for which running turns may go on.
  stop_grace_period: 40s
  cap_drop: [ALL]
  # For the shell's sandbox, see compose.yaml.
  security_opt: ["no-new-privileges:true"]

services:
  node1:
    <<: *node
    hostname: node1
  node2:
    <<: *node
    hostname: node2

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: parley
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, parley]
      interval: 2s
      retries: 30

  proxy:
    image: caddy:2
    restart: unless-stopped
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
    ports:
      - 127.0.0.1:3001:3001 # MCP
      - 127.0.0.1:3002:3002 # console and hooks
      - 127.0.0.1:3003:3003 # MCP Ask, once it is switched on

volumes:
  config:
  skills:
  knowledge:
  workspaces:
  database:
