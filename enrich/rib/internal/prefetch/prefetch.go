//go:build amd64 || arm64

// Package prefetch starts loading memory that will be read soon.
package prefetch

// Word asks for the cache line that holds a word. Unlike a load, it lets the
// instructions after it finish while the line is on its way.
//
//go:noescape
func Word(p *uint32)
