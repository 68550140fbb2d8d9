package flow

import (
	"errors"

	"github.com/weirflow/weir/schemas"
)

// Decoder knows no protocol yet, and reports each datagram as unknown.
type Decoder struct{ report func(Problem) }

// New returns a Decoder.
func New(_ Limits, _ []schemas.CustomColumn, report func(Problem)) *Decoder { return &Decoder{report} }

// Decode appends a datagram's flows.
func (d *Decoder) Decode(dst []schemas.Flow, g *schemas.Datagram) []schemas.Flow {
	d.report(Problem{g.Site, g.Source.Addr(), ReasonUnknown, errors.ErrUnsupported})
	return dst
}

// SetOptions replaces the per-exporter options.
func (*Decoder) SetOptions([]Options) {}

// Stats lists the exporters.
func (*Decoder) Stats() []Stats { return nil }

// OldestHeld returns the time of the oldest held data.
func (*Decoder) OldestHeld() schemas.Timestamp { return 0 }

// Snapshot returns the state.
func (*Decoder) Snapshot() ([]byte, error) { return nil, nil }

// Restore replaces the state.
func (*Decoder) Restore([]byte) error { return nil }
