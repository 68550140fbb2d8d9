package query

import (
	"encoding/json"
	"math"

	"github.com/weirflow/weir/internal/output"
)

// Rate is a figure that may be unknown. It is then NaN, and null in JSON.
type Rate float64

var unknown = Rate(math.NaN())

// Known reports whether there is a figure.
func (r Rate) Known() bool { return !math.IsNaN(float64(r)) }

// value is the rate for a table's cell, which is empty if it is unknown.
func (r Rate) value() any {
	if !r.Known() {
		return nil
	}
	return float64(r)
}

// Bits returns a rate in bit/s as a cell, which a table shows with its unit.
func (r Rate) Bits() output.Shown {
	if !r.Known() {
		return output.Shown{Text: "unknown"}
	}
	return bitRate(float64(r))
}

// MarshalJSON writes a number, or null.
func (r Rate) MarshalJSON() ([]byte, error) { return json.Marshal(r.value()) }

// per divides an amount by the time in which it was measured.
func per(amount float64, seconds int64) Rate {
	if seconds == 0 {
		return unknown
	}
	return Rate(amount / float64(seconds))
}
