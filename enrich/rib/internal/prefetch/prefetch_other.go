//go:build !amd64 && !arm64

package prefetch

// Word does nothing on this processor.
func Word(*uint32) {}
