// Package heldlog lets a test hold or fail the writes to a log in memory.
package heldlog

import (
	"context"
	"sync"

	"github.com/weirflow/weir/registry/internal/memlog"
)

// Conn is one server's connection to the log.
type Conn struct {
	*memlog.Log
	mu      sync.Mutex
	holding bool
	held    []write
}

type write struct {
	record []byte
	done   func(error)
}

// To returns a new connection to a log.
func To(l *memlog.Log) *Conn { return &Conn{Log: l} }

// Append implements registry.Log.
func (c *Conn) Append(_ context.Context, record []byte, done func(error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holding {
		c.held = append(c.held, write{record, done})
		return
	}
	c.add(record)
	done(nil)
}

// Hold keeps appended records from the log.
func (c *Conn) Hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holding = true
}

// Release lets the held records and all later ones through.
func (c *Conn) Release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.held {
		c.add(w.record)
		w.done(nil)
	}
	c.held, c.holding = nil, false
}

// Step ends the oldest held write, if there is one. The record reaches the log only if arrives
// is set, and its writer gets err either way.
func (c *Conn) Step(arrives bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.held) == 0 {
		return
	}
	w := c.held[0]
	c.held = c.held[1:]
	if arrives {
		c.add(w.record)
	}
	w.done(err)
}

func (c *Conn) add(record []byte) { c.Log.Append(context.Background(), record, func(error) {}) }
