# From the repository's top folder: docker build -f deploy/Dockerfile -t weir .
# The image runs the stages against Kafka and ClickHouse. It has no npm, so it
# cannot fetch the embedded ClickHouse engine.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /weir ./cmd/weir

# The binary loads the C library at run time, so it cannot run from scratch.
FROM debian:13-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /weir /usr/bin/weir
USER 65532:65532
EXPOSE 2055/udp 4739/udp 6343/udp 10179 8080
ENTRYPOINT ["weir"]
