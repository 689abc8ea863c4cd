version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-return
        - name: error-strings
        - name: exported
        - name: package-comments
        - name: receiver-naming
        - name: var-naming
    # Imports go down the layers only. See docs/architecture.md.
    depguard:
      rules:
        layer-0:
          list-mode: lax
          files: ["**/internal/strictjson/**", "**/internal/schema/**", "!$test"]
          allow: [github.com/countersign-dev/countersign/internal/strictjson]
          deny: [{pkg: github.com/countersign-dev/countersign, desc: layer 0 imports only layer 0}]
        layers-1-and-2:
          list-mode: lax
          files: &core
            - ${base-path}/*.go
            - ${base-path}/sandbox/**
            - "**/internal/{strictjson,schema,audit,egress,ledger,offlimits,policy,protected,scrub,shell,taint}/**"
            - "!$test"
          allow:
            - github.com/countersign-dev/countersign/internal/strictjson
            - github.com/countersign-dev/countersign/internal/schema
            - github.com/countersign-dev/countersign/internal/audit
            - github.com/countersign-dev/countersign/internal/egress
            - github.com/countersign-dev/countersign/internal/ledger
            - github.com/countersign-dev/countersign/internal/offlimits
            - github.com/countersign-dev/countersign/internal/policy$
            - github.com/countersign-dev/countersign/internal/protected
            - github.com/countersign-dev/countersign/internal/scrub
            - github.com/countersign-dev/countersign/internal/shell
            - github.com/countersign-dev/countersign/internal/taint
            - github.com/countersign-dev/countersign/sandbox
          deny: [{pkg: github.com/countersign-dev/countersign, desc: "layers 1 and 2 import only layers 0 and 1"}]
        layer-3:
          files: ["!**/cmd/**", "!**/internal/{server,demo,bench}/**", "!$test"]
          deny: [{pkg: github.com/countersign-dev/countersign/internal/server, desc: only layer 4 wires the server}]
        small-core:
          files: *core
          deny:
            - {pkg: database/sql, desc: &small "a program that embeds the gate must stay small"}
            - {pkg: modernc.org, desc: *small}
            - {pkg: github.com/ncruces, desc: *small}
            - {pkg: github.com/jackc, desc: *small}
            - {pkg: github.com/modelcontextprotocol, desc: *small}
            - {pkg: github.com/anthropics, desc: *small}
            - {pkg: github.com/openai, desc: *small}
  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
