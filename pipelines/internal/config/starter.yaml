# Weir on one host, with its embedded Kafka and ClickHouse.
# Start it with `weir up --config FILE`. `weir status` then names the next step.
# Most changes under enrich and billing, and those to the thresholds under detect, apply
# when you save this file. `weir status` lists any that need a restart.
# `weir config show` prints every setting.

collect:
  flow_listen: [":2055", ":4739", ":6343"] # UDP; each takes NetFlow, IPFIX and sFlow
  bmp_listen: ":10179"                     # TCP
  # allow: [192.0.2.0/24]                  # your routers; without this, anyone may send

enrich:
  # Weir asks each router that sends flows for its interfaces' names, descriptions and speeds.
  snmp:
    targets:
      # - {subnet: 192.0.2.0/24, community: s3cret}

  # These rules read descriptions such as "Transit: Cogent (AS174)", "PNI: Netflix",
  # "IX: DE-CIX", "Customer: Acme Ltd" and "Core: to edge2". Change them to fit yours.
  classifiers:
    interfaces:
      - when: 'interface.description matches `(?i)^(transit|upstream) *:`'
        boundary: external
        connectivity: transit
      - when: 'interface.description matches `(?i)^(pni|peer|peering) *:`'
        boundary: external
        connectivity: pni
      - when: 'interface.description matches `(?i)^(ix|ixp) *:`'
        boundary: external
        connectivity: ix
      - when: 'interface.description matches `(?i)^(customer|cust) *:`'
        boundary: external
        connectivity: customer
      # Only a link between two routers that both send flows to Weir is internal.
      - when: 'interface.description matches `(?i)^(core|backbone) *:`'
        boundary: internal
        connectivity: core
      # The provider is what follows the colon, up to a bracket, a separator or an AS number.
      - when: 'interface.boundary == "external" && interface.description matches `: *(\S.*?) *([(\[{,;|]| - | AS\d|$)`'
        provider: $1

  # Your prefixes and your customers'. Weir labels their traffic, and watches them for attacks.
  networks:
    prefixes:
      # - {prefix: 198.51.100.0/24, name: servers, role: own}
      # - {prefix: 203.0.113.0/24, name: acme, role: customer, tenant: acme}
