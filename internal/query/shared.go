package query

import (
	"context"
	"sync"
	"time"
)

// sharedLookups lets the questions of one page look up sampling and coverage once.
// A question takes rows only from a statement that began after it was asked, so
// they are as fresh as its own would be.
type sharedLookups struct {
	mu     sync.Mutex
	latest [32]*sharedLookup // the oldest is replaced
	next   int
}

type sharedLookup struct {
	sql   string
	began time.Time
	done  chan struct{}
	rows  [][]any
	whole bool // it succeeded, and rows has them all
}

// The most that is kept of one lookup.
const (
	maxSharedRows = 5000
	maxSharedSQL  = 64 << 10
)

// join returns a lookup that can serve a question, or else a new one, which the caller must run.
func (s *sharedLookups) join(sql string, asked time.Time) (l *sharedLookup, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.latest {
		if l != nil && l.sql == sql && l.began.After(asked) {
			return l, false
		}
	}
	l = &sharedLookup{sql: sql, began: time.Now(), done: make(chan struct{})}
	if len(sql) <= maxSharedSQL {
		s.latest[s.next], s.next = l, (s.next+1)%len(s.latest)
	}
	return l, true
}

// lookUpShared is lookUp for a statement that other questions are likely to have too. Each must
// not change the values. They are of the whole network, and must not reach a tenant.
func (j *job) lookUpShared(ctx context.Context, sql string, each func(), into ...any) error {
	shared := &j.shared
	if j.tenant != nil {
		shared = &j.tenant.parent.shared
	}
	l, isNew := shared.join(j.params.Inline(sql), j.asked)
	take := scanner(each, into)
	if isNew {
		defer close(l.done)
		err := j.selectUnscoped(ctx, sql, func(row []any) error {
			if len(l.rows) <= maxSharedRows {
				l.rows = append(l.rows, append([]any(nil), row...))
			}
			return take(row)
		})
		l.whole = err == nil && len(l.rows) <= maxSharedRows
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-l.done:
	}
	if !l.whole {
		return j.selectUnscoped(ctx, sql, take)
	}
	for _, row := range l.rows {
		if err := take(row); err != nil {
			return err
		}
	}
	return nil
}
