// Package memlog is a log in memory for tests. Its writes can be held or failed.
package memlog

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// Log is the shared storage.
type Log struct {
	mu      sync.Mutex
	first   int64
	records [][]byte
	grown   chan struct{}
}

// New returns an empty log.
func New() *Log { return &Log{grown: make(chan struct{})} }

func (l *Log) add(record []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, record)
	close(l.grown)
	l.grown = make(chan struct{})
}

// Records returns the position of the oldest record kept, and all that are kept.
func (l *Log) Records() (int64, [][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first, slices.Clone(l.records)
}

// End implements registry.Log.
func (l *Log) End(context.Context) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first + int64(len(l.records)), nil
}

// Trim implements registry.Log.
func (l *Log) Trim(_ context.Context, before int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if before > l.first {
		l.records, l.first = l.records[before-l.first:], before
	}
	return nil
}

// Follow implements registry.Log.
func (l *Log) Follow(ctx context.Context, each func(int64, []byte) error) error {
	next := int64(-1)
	for {
		l.mu.Lock()
		first, records, grown := l.first, l.records, l.grown
		l.mu.Unlock()
		if next < 0 {
			next = first
		} else if next < first {
			return errors.New("trimmed before it was read")
		}
		for _, record := range records[next-first:] {
			if err := each(next, record); err != nil {
				return err
			}
			next++
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Conn is one server's way to the log.
type Conn struct {
	*Log
	mu      sync.Mutex
	holding bool
	held    []write
}

type write struct {
	record []byte
	done   func(error)
}

// Conn returns a new way to the log.
func (l *Log) Conn() *Conn { return &Conn{Log: l} }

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

// Step settles the oldest held record, if there is one: it arrives or not, and
// its writer is told err either way.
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
