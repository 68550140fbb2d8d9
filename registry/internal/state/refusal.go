package state

import (
	"fmt"

	"github.com/weirflow/weir/registry/internal/pb"
)

// Refusal is an error that a caller is meant to see.
type Refusal struct {
	Reason pb.Reason
	Text   string
	Leader string // where to call instead, if known
}

func (r *Refusal) Error() string { return r.Text }

// Refuse makes a Refusal.
func Refuse(reason pb.Reason, format string, args ...any) error {
	return &Refusal{Reason: reason, Text: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error {
	return Refuse(pb.Reason_REASON_INVALID, format, args...)
}
