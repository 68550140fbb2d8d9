// Package counting holds, as SQL, the rules by which each packet counts once and
// silence is told from idleness. The query engine and the views both run it.
//
// A router records a packet where it comes in, where it goes out, or both. Seen
// from one side, say the input, a record is *own* if it was sampled on that side,
// and *other* if not. Own records always count. Other records stand in for them
// only while there are none. That is decided for each *key* and hour, and by the
// minute in an hour in which sampling changed.
package counting

import (
	"fmt"
	"strings"
)

// Side is the side of a router at which traffic is counted.
type Side struct {
	Near, Far  string // the columns of the interface on this side, and on the opposite one
	own, other string
}

// Dropped is the condition that a router discarded a record's packets.
const Dropped = "forwarding_status BETWEEN 128 AND 191"

// The sides. A record without a direction is of ingress, the default of routers.
var (
	In  = Side{"in_if", "out_if", "direction != 'egress'", "direction = 'egress'"}
	Out = Side{"out_if", "in_if", "direction = 'egress'", "direction != 'egress' AND NOT (" + Dropped + ")"}
)

// Kind is a kind of key: it says which own records would hold the packets of an other record.
type Kind = uint8

// The kinds, as seen from the input side.
const (
	SameInterface Kind = 1 // those of its input interface
	SameRouter    Kind = 2 // it names no input, so its router's that name its output, or none
	FromCore      Kind = 3 // it came over an internal link, so other routers' of traffic into the core
	MaybeFromCore Kind = 4 // the same, for one that names no input
)

// key has the EtherType, because routers set up sampling for each address family.
func key(kind, port any) string {
	return fmt.Sprintf("cityHash64(site, exporter, etype, toUInt8(%v), toUInt32(%v))", kind, port)
}

func (s Side) either(named, unnamed any) string {
	return fmt.Sprintf("if(%s != 0, %v, %v)", s.Near, named, unnamed)
}

func (s Side) linkKey() string {
	return key(s.either(SameInterface, SameRouter), s.either(s.Near, s.Far))
}
func (s Side) coreKey() string { return key(s.either(FromCore, MaybeFromCore), 0) }

func internal(port string) string { return port + "_boundary = 'internal'" }
func edge(port string) string     { return port + "_boundary != 'internal'" }

// Verdict is the SQL for the share of an other record that counts, from its key,
// its time in Unix seconds, and the seconds in its table's buckets, or 60 for single flows.
type Verdict func(key, time, bucket string) string

// Always is the verdict that all other records count, or that none does.
func Always(count bool) Verdict {
	return func(_, _, _ string) string { return map[bool]string{false: "0", true: "1"}[count] }
}

// ByKey is the verdict that the other records with the keys in an array count.
func ByKey(keys string) Verdict {
	return func(key, _, _ string) string { return key + " IN " + keys }
}

// Except turns a verdict round in the hours of an array, which is Summary's Exceptions.
func (v Verdict) Except(hours string) Verdict {
	return func(key, time, bucket string) string {
		return fmt.Sprintf("(%s) != (%s IN %s)", v(key, time, bucket), shareID(key, time, 3600), hours)
	}
}

// ByHour is the verdict that looks up each hour of a range. It takes longer to plan than the others.
func (s Side) ByHour(r Range) Verdict {
	return func(key, time, _ string) string {
		return fmt.Sprintf("(%s, toUInt32(intDiv(%s, 3600) * 3600)) GLOBAL IN (SELECT Key, Slot FROM %s WHERE Other > 0 AND NOT Covered)",
			key, time, nested(s.hours(r)))
	}
}

// Refined overrides a verdict with the two arrays that Shares selects.
func (v Verdict) Refined(ids, shares string) Verdict {
	return func(key, time, bucket string) string {
		return fmt.Sprintf("transform(%s, %s, %s, toFloat64(%s))", shareID(key, time, bucket), ids, shares, v(key, time, bucket))
	}
}

func shareID(key, time string, bucket any) string {
	return fmt.Sprintf("cityHash64(%s, toUInt64(%v), toUInt64(intDiv(%s, %[2]v)))", key, bucket, time)
}

// Rule says how much of each record counts.
type Rule struct {
	Side
	Network   bool // count only at the network's edge, and not at each router
	FarEdge   bool // with Network: what nobody recorded at this edge counts at the opposite one
	Forwarded bool // leave out what was dropped

	Link    Verdict // for the kinds SameInterface and SameRouter
	Core    Verdict // for the other two
	Unnamed bool    // some other records may name no interface on this side
}

// Weight returns the SQL for the share of a record that counts, from 0 to 1. It
// reads as few columns as the verdicts allow, so that a projection can answer.
// An interface with no boundary is at the edge, so that no traffic is hidden.
func (r Rule) Weight(time, bucket string) string {
	own, other := "1", r.Link(r.linkKey(), time, bucket)
	if r.Network {
		own = edge(r.Near)
		fromCore := times(edge(r.Far), r.Core(r.coreKey(), time, bucket))
		placed := own
		switch {
		case r.FarEdge && r.Unnamed:
			placed = choose(r.Near+" != 0 AND "+own, "1", fromCore)
		case r.FarEdge:
			placed = choose(own, "1", fromCore)
		case r.Unnamed:
			placed = choose(r.Near+" = 0", fromCore, own)
		}
		other = times(other, placed)
	}
	weight := choose(r.other, other, own)
	if r.Forwarded {
		weight = times("NOT ("+Dropped+")", weight)
	}
	return weight
}

func choose(condition, then, otherwise string) string {
	switch {
	case then == otherwise:
		return then
	case then == "1" && otherwise == "0":
		return condition
	}
	return fmt.Sprintf("if(%s, %s, %s)", condition, then, otherwise)
}

func times(a, b string) string {
	switch {
	case a == "0" || b == "1":
		return a
	case b == "0" || a == "1":
		return b
	}
	return "(" + a + ") * (" + b + ")"
}

// Weigh returns the SQL for the part of a counter that counts.
func Weigh(counter, weight string) string {
	// Signed, for the rows with which a replay takes others back.
	return fmt.Sprintf("toUInt64(toInt64(round(toInt64(%s) * %s)))", counter, weight)
}

func nested(sql string) string { return "(\n  " + strings.ReplaceAll(sql, "\n", "\n  ") + "\n)" }
