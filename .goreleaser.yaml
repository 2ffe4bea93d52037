version: 2
project_name: parley

builds:
  - main: ./cmd/parley
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/parley/parley/internal/base/version.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, linux_arm_7, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]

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
