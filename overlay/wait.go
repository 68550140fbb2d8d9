package overlay

import (
	"context"

	"github.com/weirflow/weir/internal/notify"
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
func (n *Node) await(ctx context.Context, s *notify.Signal, done func() bool) error {
	for {
		wake := s.Next()
		if done() {
			return nil
		}
		if err := n.sleep(ctx, wake); err != nil {
			return err
		}
	}
}
