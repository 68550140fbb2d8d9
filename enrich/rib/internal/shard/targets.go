package shard

import (
	"encoding/binary"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// Targets is a set of route targets: each in eight big-endian bytes, in order.
// As a string it can be compared, and be part of a map's key.
type Targets string

const targetLen = 8

// NewTargets returns the set of the given targets.
func NewTargets(list []schemas.RouteTarget) Targets {
	if len(list) == 0 {
		return ""
	}
	var b []byte
	for _, t := range slices.Compact(slices.Sorted(slices.Values(list))) {
		b = binary.BigEndian.AppendUint64(b, uint64(t))
	}
	return Targets(b)
}

// List returns the targets in order.
func (t Targets) List() (list []schemas.RouteTarget) {
	for ; len(t) >= targetLen; t = t[targetLen:] {
		list = append(list, schemas.RouteTarget(t.first()))
	}
	return list
}

func (t Targets) first() uint64 { return binary.BigEndian.Uint64([]byte(t[:targetLen])) }
func (t Targets) len() int      { return len(t) / targetLen }

// mask has a bit for each target. Sets whose masks share no bit share no target.
func (t Targets) mask() (mask uint32) {
	for ; len(t) >= targetLen; t = t[targetLen:] {
		mask |= 1 << (t.first() * 0x9e3779b97f4a7c15 >> 59)
	}
	return mask
}

// shared counts the targets that are in both sets.
func (t Targets) shared(u Targets) (n int) {
	for len(t) >= targetLen && len(u) >= targetLen {
		a, b := t.first(), u.first()
		if a == b {
			n++
		}
		if a <= b {
			t = t[targetLen:]
		}
		if b <= a {
			u = u[targetLen:]
		}
	}
	return n
}
