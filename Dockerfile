FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /countersign ./cmd/countersign

# Debian, so that an image made from this one can add the MCP servers that it runs.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/countersign --shell /usr/sbin/nologin countersign \
    && install -d -m 0700 -o countersign -g countersign /var/lib/countersign
COPY --from=build /countersign /usr/bin/countersign
USER 10001:10001
ENV COUNTERSIGN_CONFIG=/etc/countersign/countersign.yaml XDG_STATE_HOME=/var/lib
WORKDIR /var/lib/countersign
VOLUME /var/lib/countersign
EXPOSE 7411 7412
ENTRYPOINT ["tini", "--", "countersign"]
CMD ["serve", "--background", "--config", "/etc/countersign/countersign.yaml"]
