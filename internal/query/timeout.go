package query

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrTimeout marks a question that took too long.
var ErrTimeout = errors.New("the query ran past console.query_timeout")

// ExplainTimeout returns an ErrTimeout in place of a failure at or after ctx's deadline.
func (e *Engine) ExplainTimeout(ctx context.Context, err error) error {
	// Not ctx.Err: the driver's own deadline can fire a moment before the context's.
	if deadline, ok := ctx.Deadline(); ok && err != nil && !time.Now().Before(deadline) {
		return fmt.Errorf("%w (%v); choose a shorter range, or columns that the rollups have", ErrTimeout, e.Timeout)
	}
	return err
}
