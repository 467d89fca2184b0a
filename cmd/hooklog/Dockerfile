# Build from the top of the repository: docker build -f cmd/hooklog/Dockerfile -t hooklog .
FROM golang:1.27-alpine AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /hooklog ./cmd/hooklog

# Alpine has the certificate authorities that deliveries need, and wget for the health check.
FROM alpine:3.22
RUN addgroup -g 10001 hooklog && adduser -D -H -u 10001 -G hooklog hooklog && install -d -m 700 -o hooklog -g hooklog /data
COPY --from=build /hooklog /usr/local/bin/hooklog
USER 10001:10001
ENV HOOKLOG_DATA=/data HOOKLOG_LISTEN=:8080
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=5s --timeout=4s --start-period=2m CMD ["wget", "-q", "-Y", "off", "-O", "/dev/null", "http://127.0.0.1:8080/readyz"]
ENTRYPOINT ["hooklog"]
CMD ["serve"]
