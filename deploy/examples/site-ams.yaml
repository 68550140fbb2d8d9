# One of three sites. It collects, and runs no ClickHouse: weir up --stages collect,relay
# Make the certificates with `weir overlay certs`.
site: ams
overlay:
  listen: ":7400"
  peers: ["core.example.net:7400", "fra.example.net:7400"]
  tls: {ca_file: certs/ca.pem, cert_file: certs/ams.pem, key_file: certs/ams.key}
relay:
  export: [weir.flows, weir.bmp]
  export_to: [core]
  import: [weir.resend]
