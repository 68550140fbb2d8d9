# Run a task with `go tool -modfile=tools/go.mod task NAME`, or with your own `task`.
version: "3"

vars:
  TOOL: go tool -modfile={{.ROOT_DIR}}/tools/go.mod

tasks:
  default:
    silent: true
    cmd: "{{.TASK_EXE}} --list"

  build:
    desc: Build bin/weir
    env: { CGO_ENABLED: "0" }
    cmd: go build -o bin/weir ./cmd/weir

  test:
    desc: Run the tests that need only Go and npm
    cmd: go test ./...

  race:
    desc: Run the concurrent packages' tests under the race detector
    cmd: >-
      CGO_ENABLED=1 go test -race -p=2 -timeout=15m ./enrich/rib/... ./overlay/... ./registry/...
      ./pipelines/internal/stage/... ./pipelines/internal/stages/collect/... ./pipelines/internal/stages/worker/...
      ./pipelines/internal/stages/relay/... ./pipelines/internal/kafka/group/... ./pipelines/internal/routes/...
      ./pipelines/internal/metadata/... ./pipelines/internal/exactlyonce/...

  purego:
    desc: Test the packages that prefetch, built without assembly
    # The standard library reads this tag too, so more packages would compile the world again.
    cmd: go test -tags purego ./internal/batch ./enrich/internal/flat ./enrich/rib/internal/index

  lint:
    desc: Run golangci-lint, which includes go vet, and tsc and the web linter
    deps: [web:install]
    cmds:
      - "{{.TOOL}} golangci-lint run ./..."
      - cd bench && "$(cd .. && {{.TOOL}} -n golangci-lint)" run --config ../.golangci.yml ./...
      - npm --prefix console/web run typecheck
      - npm --prefix console/web run lint

  web:install:
    internal: true
    run: once
    cmd: npm --prefix console/web ci --no-audit --no-fund

  web:
    desc: Build the console's page into the files that the binary embeds
    deps: [web:install]
    cmd: npm --prefix console/web run build

  web:check:
    desc: Check that the embedded page matches its source
    deps: [web]
    cmd: git diff --exit-code --stat -- console/internal/site/static

  generate:
    desc: Regenerate the registry's gRPC code, the console's types and the reference pages
    cmds:
      - go generate ./registry
      - go test ./console/internal/api -update
      - go test ./pipelines/internal/config -update
      - go test ./pipelines/internal/clickhouse -run ColumnsPage -update
      - go test ./pipelines/internal/cli -run CommandsPage -update

  screenshots:
    desc: Remake the manual's pictures in docs/img from the demo (needs Chromium)
    cmd: go test -tags suite,screenshots -count=1 -run Screenshots ./test/browser

  corpus:
    desc: Compare `weir decode` with the expected values of the corpus in WEIR_CORPUS
    deps: [build]
    requires: { vars: [WEIR_CORPUS] }
    cmd: python3 "$WEIR_CORPUS/check" bin/weir

  field-cases:
    desc: Compare `weir decode` with the right values for the routers' traits in WEIR_FIELD_CASES
    deps: [build]
    requires: { vars: [WEIR_FIELD_CASES] }
    cmd: python3 "$WEIR_FIELD_CASES/check" bin/weir

  kafka:
    desc: Fetch Apache Kafka into bin/kafka (needs Maven and Java 17)
    sources: [test/kafka/pom.xml]
    generates: [bin/kafka/kafka_2.13-*.jar]
    cmd: mvn -q -B -f test/kafka/pom.xml dependency:copy-dependencies -DoutputDirectory="{{.ROOT_DIR}}/bin/kafka"

  clickhouse:versions:
    desc: Fetch ClickHouse 25.8 and 26.3, as chDB's Python packages, into bin/clickhouse (needs pip)
    status:
      - test -d bin/clickhouse/25.8/chdb -a -d bin/clickhouse/26.3/chdb
    cmds:
      - python3 -m pip install -q --no-deps --no-compile --target bin/clickhouse/25.8 chdb==3.7.2
      - python3 -m pip install -q --no-deps --no-compile --target bin/clickhouse/26.3 chdb-core==26.3.0

  oauth2-proxy:
    desc: Fetch oauth2-proxy from conda-forge into bin/oauth2-proxy (needs micromamba)
    status: [test -x bin/oauth2-proxy/bin/oauth2-proxy]
    cmd: micromamba create -q -y -p "{{.ROOT_DIR}}/bin/oauth2-proxy" -c conda-forge oauth2-proxy=7.15.1

  suites:
    desc: Run the suites with real routers' software, a browser and faults (needs root and the packages in .ci/run)
    deps: [kafka, "clickhouse:versions", oauth2-proxy]
    vars:
      SUITES:
        sh: grep -rl '^//go:build suite' test | xargs -n1 dirname | sort -u | sed 's|^|./|' | xargs
    cmd: go test -tags suite -count=1 -p=2 -timeout=15m {{.SUITES}}

  suites:race:
    desc: Run the restart suite, or the suites after `--`, on a binary that has the race detector
    env: { WEIR_TEST_RACE: "1" }
    cmd: go test -tags suite -count=1 -p=1 -timeout=15m {{.CLI_ARGS | default "./test/restart"}}

  suites:apache:
    desc: Run the fault and registry suites on Apache Kafka
    deps: [kafka]
    env: { WEIR_TEST_KAFKA: apache }
    # The tests that are left out always use embedded brokers, and `suites` runs them.
    cmd: go test -tags suite -count=1 -p=2 -timeout=15m -skip '^Test(FullDisk|KillWeirUp|ChangedTopic)$' ./test/faults ./test/registry

  faults:long:
    desc: Run the fault suite with 1,000 kills and a minute without ClickHouse
    env: { WEIR_FAULTS: long }
    cmd: go test -tags suite -count=1 -timeout=2h -v ./test/faults

  fuzz:
    desc: Run each fuzz target for FUZZTIME (default 10s)
    # By default, Go spends up to a minute shrinking each new input, and tries no others meanwhile.
    cmd: |
      for file in $(git grep -l '^func Fuzz' -- '*_test.go'); do
        for target in $(grep -o '^func Fuzz[A-Za-z0-9]*' "$file" | cut -c6-); do
          go test -run='^$' -fuzz="^$target\$" -fuzzminimizetime=20x -fuzztime={{.FUZZTIME | default "10s"}} "./$(dirname "$file")"
        done
      done

  package:
    desc: Build archives and Debian packages in dist/, for amd64 and arm64 or those after `--`
    cmd: deploy/package {{.CLI_ARGS}}

  bench:
    desc: Run every benchmark, or those after `--`, and print one table of ratios
    dir: bench
    cmd: go run . {{.CLI_ARGS}}
