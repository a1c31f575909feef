# "goreleaser release --snapshot --clean" builds everything into dist/, and publishes nothing.
version: 2
project_name: flyball

builds:
  - main: ./cmd/flyball # which embeds the time zones
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: [LICENSE, README.md, CHANGELOG.md]

nfpms:
  - formats: [deb]
    maintainer: The flyball authors
    homepage: https://github.com/flyball/flyball
    license: MIT
    section: net
    description: |-
      API rate limiter
      A gateway, and a decision service for other proxies, in memory or on Redis.
    dependencies: [passwd, procps] # for the service's user, and its reload
    recommends: [ca-certificates]
    contents:
      - {src: packaging/flyball.service, dst: /lib/systemd/system/flyball.service}
      - {src: packaging/flyball.yaml, dst: /etc/flyball/flyball.yaml, type: config|noreplace}
      - {src: packaging/flyball.env, dst: /etc/default/flyball, type: config|noreplace, file_info: {mode: 0600}}
      - {src: LICENSE, dst: /usr/share/doc/flyball/copyright}
      - {src: deploy/prometheus/alerts.yaml, dst: /usr/share/flyball/prometheus-alerts.yaml}
    scripts:
      postinstall: packaging/postinst
      preremove: packaging/prerm
      postremove: packaging/postrm

checksum:
  name_template: checksums.txt

changelog:
  disable: true # CHANGELOG.md is the record

release:
  github: {owner: flyball, name: flyball}
