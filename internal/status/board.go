package status

import (
	"slices"
	"sync"
)

// Board collects the parts of a process's Report. The zero Board is ready to use.
type Board struct {
	mu    sync.Mutex
	parts []func(*Report)
	notes []func(*Report)
}

// Add registers a function that appends a component's state to a report. It
// is called from another goroutine, every few seconds, and must not block.
func (b *Board) Add(part func(*Report)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.parts = append(b.parts, part)
}

// Annotate is like Add, for a function that reads or amends what the parts wrote.
func (b *Board) Annotate(note func(*Report)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.notes = append(b.notes, note)
}

// Fill asks each registered function for its part of r.
func (b *Board) Fill(r *Report) {
	b.mu.Lock()
	all := slices.Concat(b.parts, b.notes)
	b.mu.Unlock()
	for _, fill := range all {
		fill(r)
	}
}
