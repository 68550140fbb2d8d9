package status

import (
	"maps"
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

// Problems holds what is wrong now, by cause, for a component that learns of it
// between reports. The zero Problems is ready to use.
type Problems struct {
	mu      sync.Mutex
	byCause map[string][]Problem
}

// Set replaces a cause's problems, and returns those that it did not have before.
func (p *Problems) Set(cause string, found ...Problem) (added []Problem) {
	p.mu.Lock()
	defer p.mu.Unlock()
	added = slices.DeleteFunc(slices.Clone(found), func(one Problem) bool { return slices.Contains(p.byCause[cause], one) })
	if p.byCause == nil {
		p.byCause = map[string][]Problem{}
	}
	if p.byCause[cause] = found; len(found) == 0 {
		delete(p.byCause, cause)
	}
	return added
}

// Report adds the problems to r, in the order of their causes.
func (p *Problems) Report(r *Report) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, cause := range slices.Sorted(maps.Keys(p.byCause)) {
		r.Problems = append(r.Problems, p.byCause[cause]...)
	}
}
