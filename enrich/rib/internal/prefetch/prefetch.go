//go:build amd64 || arm64

// Package prefetch starts loading memory that will be read soon.
package prefetch

// Each asks for the cache lines that hold words[i+skip], for each i in at.
// Unlike a load, it lets the instructions after it finish while the lines are
// on their way, and an index out of range does no harm.
//
//go:noescape
func Each(words, at []uint32, skip int)
