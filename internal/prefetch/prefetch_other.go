//go:build (!amd64 && !arm64) || purego

package prefetch

func each(_, _ uintptr, _ []uint32) {}

func targets([]*byte) {}
