# Everything on one host, on the embedded engines: weir up --config one-host.yaml
# `weir config show` prints every setting, and `weir config check` tests this file.
site: default
kafka:
  retention: 24h # how far back `weir replay` can reach
collect:
  flow_listen: [":2055", ":4739", ":6343"]
  bmp_listen: ":10179"
  allow: [] # your routers' prefixes; empty allows all
enrich:
  classifiers:
    interfaces:
      # Reads interface descriptions such as "Transit: Cogent".
      - when: 'interface.description matches `(?i)^(transit|pni|ix): *(\S+)`'
        boundary: external
        connectivity: ${1|lower}
        provider: $2
