//go:build (amd64 || arm64) && !purego

package prefetch

//go:noescape
func each(base, size uintptr, at []uint32)

//go:noescape
func targets(pointers []*byte)
