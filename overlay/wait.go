package overlay

import (
	"context"
	"sync"
)

// sleep waits for wake, which may be nil, and says if something else ended the wait.
func (n *Node) sleep(ctx context.Context, wake <-chan struct{}) error {
	select {
	case <-wake:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-n.ctx.Done():
		return ErrClosed
	}
}

// await returns once done, which it calls after each firing of s, is true.
func (n *Node) await(ctx context.Context, s *signal, done func() bool) error {
	for {
		wake := s.wait()
		if done() {
			return nil
		}
		if err := n.sleep(ctx, wake); err != nil {
			return err
		}
	}
}

// signal wakes all who wait for a change. Call wait before checking the state.
type signal struct {
	mu sync.Mutex
	c  chan struct{}
}

func (s *signal) wait() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.c == nil {
		s.c = make(chan struct{})
	}
	return s.c
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}
