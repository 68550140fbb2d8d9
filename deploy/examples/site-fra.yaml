# One of three sites. It collects, and is ams's second way to the core: weir up --stages collect,relay
# Make the certificates with `weir overlay certs`.
site: fra
overlay:
  listen: ":7400"
  peers: ["core.example.net:7400"]
  tls: {ca_file: certs/ca.pem, cert_file: certs/fra.pem, key_file: certs/fra.key}
relay:
  export: [weir.flows, weir.bmp]
  export_to: [core]
  import: [weir.resend]
