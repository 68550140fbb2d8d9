package telemetry

import (
	"maps"
	"slices"
	"sync"
)

// Readiness is the list of what a process still waits for.
type Readiness struct {
	mu      sync.Mutex
	waiting map[string]bool
}

// Hold keeps the process from being ready until the returned function is
// called. What is the thing waited for, such as "routes".
func (r *Readiness) Hold(what string) (release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting == nil {
		r.waiting = map[string]bool{}
	}
	r.waiting[what] = true
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.waiting, what)
	}
}

// Waiting lists what is still held. The process is ready when it is empty.
func (r *Readiness) Waiting() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.waiting))
}
