//go:build !amd64 && !arm64

package prefetch

func each(_, _ uintptr, _ []uint32) {}

func targets([]*byte) {}
