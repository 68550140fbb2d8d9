# Run `go generate ./registry` after changing a file under proto/.
version: v2
plugins:
  - local: [go, tool, -modfile=../tools/go.mod, protoc-gen-go]
    out: .
    opt: module=github.com/weirflow/weir/registry
  - local: [go, tool, -modfile=../tools/go.mod, protoc-gen-go-grpc]
    out: .
    opt: module=github.com/weirflow/weir/registry
