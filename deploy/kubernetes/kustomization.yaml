# Weir's stages, for a cluster that has Kafka and ClickHouse. Edit weir.yaml, name
# your image below, and then:
#
#   kubectl create secret generic weir-admin --from-literal=token=...   # to drain, ban and push
#   kubectl create secret generic weir --from-literal=WEIR_CLICKHOUSE__PASSWORD=... \
#     --from-literal=WEIR_REGISTRY__TOKEN=... --from-literal=WEIR_CONSOLE__PASSWORD=... \
#     --from-literal=WEIR_HTTP__METRICS_TOKEN=...   # Prometheus must send this one
#   kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [collect.yaml, enrich.yaml, detect.yaml, registry.yaml, console.yaml]
images:
  - {name: weir, newName: weir, newTag: latest}
configMapGenerator:
  - {name: weir, files: [weir.yaml]}
patches:
  - path: stage.yaml
    target: {kind: (Deployment|StatefulSet)}
