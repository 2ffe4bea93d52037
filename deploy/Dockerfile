# Build from the repository's root: docker build -f deploy/Dockerfile -t parley .
FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /parley \
      -ldflags="-s -w -X github.com/parley/parley/internal/base/version.release=$VERSION" ./cmd/parley

# Node and uv are for MCP servers that start with npx or uvx.
FROM node:22-bookworm-slim
# hadolint ignore=DL3008
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap ca-certificates curl git poppler-utils python3 tini tzdata \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --create-home parley \
 && install -d -o parley -g parley -m 0700 /data /data/config /data/skills /data/knowledge /workspaces
COPY --from=ghcr.io/astral-sh/uv:0.9 /uv /uvx /usr/local/bin/
COPY --from=build /parley /usr/local/bin/parley

# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /home/parley
ENV HOME=/home/parley PARLEY_DATA=/data PARLEY_HOST=0.0.0.0
VOLUME /data
EXPOSE 3001 3002 3003
HEALTHCHECK --interval=30s --timeout=5s --start-period=15s \
  CMD ["curl", "-fsS", "--noproxy", "*", "http://127.0.0.1:3002/healthz"]
# tini reaps the orphans of MCP servers and shell commands.
ENTRYPOINT ["tini", "--", "parley"]
CMD ["serve"]
