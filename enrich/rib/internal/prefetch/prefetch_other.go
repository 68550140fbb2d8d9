//go:build !amd64 && !arm64

package prefetch

// Each does nothing on this processor.
func Each(_, _ []uint32, _ int) {}
