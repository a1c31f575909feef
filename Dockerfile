FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /image/flyball ./cmd/flyball \
 && mkdir /image/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /image/flyball /flyball
COPY --from=build --chown=65532:65532 /image/data /data
USER 65532:65532
# The state file goes here.
WORKDIR /data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["/flyball"]
CMD ["serve", "--config", "/etc/flyball/flyball.yaml"]
