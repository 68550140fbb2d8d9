// Package memlog is a registry's log in memory.
package memlog

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/weirflow/weir/internal/notify"
)

// Log is the shared storage.
type Log struct {
	mu      sync.Mutex
	first   int64
	records [][]byte
	grown   notify.Signal
}

// New returns an empty log.
func New() *Log { return &Log{} }

// Append implements registry.Log.
func (l *Log) Append(_ context.Context, record []byte, done func(error)) {
	defer done(nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, record)
	l.grown.Fire()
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
		first, records, grown := l.first, l.records, l.grown.Next()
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
