version: 2
project_name: countersign

builds:
  - main: ./cmd/countersign
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]

archives:
  - formats: [tar.gz]
    format_overrides: [{goos: windows, formats: [zip]}]
    files: [LICENSE, README*, docs]

nfpms:
  - formats: [deb]
    description: Guards the tools that a model calls
    maintainer: Countersign maintainers <countersign@localhost>
    license: Apache-2.0
    section: admin
    dependencies: [adduser, init-system-helpers]
    recommends: [bubblewrap, ca-certificates]
    contents:
      - {src: packaging/countersign.service, dst: /lib/systemd/system/countersign.service}
      - {src: packaging/countersign.yaml, dst: /etc/countersign/countersign.yaml, type: config|noreplace}
      - {src: LICENSE, dst: /usr/share/doc/countersign/copyright}
      - {src: docs/*.md, dst: /usr/share/doc/countersign/}
    scripts:
      postinstall: packaging/postinst
      preremove: packaging/prerm
      postremove: packaging/postrm

checksum:
  name_template: checksums.txt

snapshot:
  version_template: "{{ .Version }}+{{ .ShortCommit }}"

changelog:
  disable: true

release:
  disable: true
