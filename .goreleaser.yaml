version: 2
project_name: parley

builds:
  - &build
    id: 64-bit
    main: ./cmd/parley
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/parley/parley/internal/base/version.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
  - <<: *build
    id: 32-bit
    hooks:
      pre: deploy/patch-32bit dist/32bit
    flags: [-trimpath, -modfile=dist/32bit/go.mod]
    targets: [linux_arm_7]

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files: [LICENSE, README.md, README.zh.md, docs, deploy/parley.service, deploy/alerts.yml]

checksum:
  name_template: checksums.txt

release:
  draft: true
