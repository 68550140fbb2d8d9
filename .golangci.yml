version: "2"

run:
  build-tags: [suite, screenshots]
  allow-serial-runners: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/weirflow/weir]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocognit, misspell, nolintlint, revive, unconvert]
  exclusions:
    presets: [std-error-handling]
  settings:
    gocognit:
      min-complexity: 35
    depguard:
      rules:
        schemas:
          files: ["${base-path}/schemas/**"]
          deny: [{pkg: github.com/weirflow/weir, desc: schemas imports nothing of ours}]
          list-mode: lax
          allow: [github.com/weirflow/weir/schemas]
        overlay:
          files: ["${base-path}/overlay/**"]
          list-mode: lax
          deny: [{pkg: github.com/weirflow/weir, desc: overlay imports nothing of ours but notify}]
          allow: [github.com/weirflow/weir/overlay, github.com/weirflow/weir/internal/notify]
        registry:
          files: ["${base-path}/registry/**"]
          list-mode: lax
          deny: [{pkg: github.com/weirflow/weir, desc: registry imports nothing of ours but notify}]
          allow: [github.com/weirflow/weir/registry, github.com/weirflow/weir/internal/notify]
        ingest:
          files: ["${base-path}/ingest/**"]
          list-mode: lax
          deny: [{pkg: github.com/weirflow/weir, desc: ingest imports only schemas}]
          allow: [github.com/weirflow/weir/ingest, github.com/weirflow/weir/schemas, github.com/weirflow/weir/internal]
        enrich:
          files: ["${base-path}/enrich/**"]
          list-mode: lax
          deny: [{pkg: github.com/weirflow/weir, desc: enrich imports only schemas}]
          allow: [github.com/weirflow/weir/enrich, github.com/weirflow/weir/schemas, github.com/weirflow/weir/internal]
        console:
          files: ["${base-path}/console/**"]
          list-mode: lax
          deny: [{pkg: github.com/weirflow/weir, desc: console imports only schemas}]
          allow: [github.com/weirflow/weir/console, github.com/weirflow/weir/schemas, github.com/weirflow/weir/internal]
        internal:
          files: ["${base-path}/internal/**"]
          list-mode: lax
          deny: [{pkg: github.com/weirflow/weir, desc: shared internal packages import only schemas}]
          allow: [github.com/weirflow/weir/schemas, github.com/weirflow/weir/internal]
        cmd:
          files: ["${base-path}/cmd/**"]
          list-mode: lax
          deny: [{pkg: github.com/weirflow/weir, desc: the command imports only pipelines}]
          allow: [github.com/weirflow/weir/pipelines]
        embedded:
          files: ["$all", "!${base-path}/pipelines/internal/embedded/**"]
          list-mode: lax
          deny: [{pkg: github.com/weirflow/weir/pipelines/internal/embedded/, desc: only package embedded knows which engines it runs}]
        low:
          files:
            - "${base-path}/pipelines/internal/clickhouse/**"
            - "${base-path}/pipelines/internal/exactlyonce/**"
            - "${base-path}/pipelines/internal/flow/**"
            - "${base-path}/pipelines/internal/kafka/**"
            - "${base-path}/pipelines/internal/metadata/**"
            - "${base-path}/pipelines/internal/retry/**"
            - "${base-path}/pipelines/internal/routes/**"
            - "${base-path}/pipelines/internal/sockets/**"
            - "${base-path}/pipelines/internal/telemetry/**"
            - "!$test"
            - "!**/clickhousetest/**"
            - "!**/routestest/**"
          list-mode: lax
          deny:
            - {pkg: github.com/weirflow/weir/pipelines/internal/stage, desc: "a low package takes what it needs, not a stage or its Env"}
