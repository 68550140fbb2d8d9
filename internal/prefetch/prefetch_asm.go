//go:build amd64 || arm64

package prefetch

//go:noescape
func each(base, size uintptr, at []uint32)

//go:noescape
func targets(pointers []*byte)
