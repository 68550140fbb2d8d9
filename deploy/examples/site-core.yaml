# One of three sites. It stores the flows of all: weir up
# Make the certificates with `weir overlay certs`.
site: core
overlay:
  listen: ":7400"
  peers: []
  tls: {ca_file: certs/ca.pem, cert_file: certs/core.pem, key_file: certs/core.key}
relay:
  import: [weir.flows, weir.bmp]
  export: [weir.resend] # asks a router for its routes again, if some were lost
  export_to: [ams, fra]
  stores: [networks]
