package counters

import (
	"math"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Gap is why the time between two readings is unknown.
type Gap string

// The reasons.
const (
	Restart     Gap = "restart"     // the agent restarted, or says that the counters were cleared
	Renumbered  Gap = "renumbered"  // the index now belongs to another interface
	MissedPolls Gap = "missed"      // the readings are more than MaxInterval apart
	Implausible Gap = "implausible" // a counter went back, or rose faster than the port can count
	Ambiguous   Gap = "ambiguous"   // a 32-bit counter may have wrapped more than once
)

const (
	// MaxInterval is the most seconds that a difference is spread over: two missed polls at
	// five minutes. A longer average would hide the peaks that a percentile is made of.
	MaxInterval = 16 * 60

	staleSeconds  = 30 // agents refresh their copies of the counters about this seldom at worst
	fastestMbits  = 100_000_000
	jumboFrame    = 9238
	minFrame      = 20
	narrowModulus = 1 << 32
)

// difference returns what was counted between two readings, or why that is unknown.
func difference(source schemas.CounterSource, a, b *schemas.CounterReading) (in, out schemas.Counts, gap Gap) {
	seconds := second(b.Time) - second(a.Time)
	switch {
	case a.Name != b.Name && a.Name != "" && b.Name != "":
		return in, out, Renumbered
	case seconds > MaxInterval:
		return in, out, MissedPolls
	case restarted(source, a, b) || a.Epoch != b.Epoch || a.NarrowOctets != b.NarrowOctets || a.NarrowPackets != b.NarrowPackets:
		return in, out, Restart
	}
	if in, gap = subtract(b, a.In, b.In, seconds); gap == "" {
		out, gap = subtract(b, a.Out, b.Out, seconds)
	}
	return in, out, gap
}

// restarted tells a restart from an uptime that has wrapped, and sees one after which
// the agent has already been up for longer than before.
func restarted(source schemas.CounterSource, a, b *schemas.CounterReading) bool {
	if a.Uptime == 0 || b.Uptime == 0 {
		return false
	}
	tick := time.Millisecond
	if source == schemas.CountersSNMP {
		tick *= 10
	}
	const slack = 10 * time.Second
	elapsed, up := b.Time.Sub(a.Time), time.Duration(b.Uptime)*tick
	steady := (time.Duration(b.Uptime-a.Uptime)*tick - elapsed).Abs() <= slack
	return up <= elapsed+slack && !steady
}

func subtract(r *schemas.CounterReading, a, b schemas.Counts, seconds int64) (c schemas.Counts, _ Gap) {
	c = schemas.Counts{Octets: b.Octets - a.Octets, Packets: b.Packets - a.Packets, Discards: events(a.Discards, b.Discards), Errors: events(a.Errors, b.Errors)}
	if r.NarrowPackets {
		c.Packets %= narrowModulus
	}
	if r.NarrowOctets {
		c.Octets %= narrowModulus
	}
	bytesPerSecond := float64(topSpeed(r)) * 1e6 / 8
	// Packets go back by a few where an agent derives unicast from counters that it reads in turn.
	packetsFit := c.Packets < narrowModulus/2 || c.Packets <= c.Octets/minFrame
	switch {
	case float64(c.Octets) > 1.05*bytesPerSecond*float64(seconds+staleSeconds):
		return c, Implausible
	case r.NarrowOctets && b.Octets < a.Octets && (b.Packets < a.Packets && c.Packets > c.Octets/minFrame || c.Packets > 0 && c.Octets/c.Packets > math.MaxUint16):
		return c, Implausible // it was cleared, and did not wrap
	case r.NarrowOctets && bytesPerSecond*float64(seconds) >= float64(c.Octets+narrowModulus) &&
		(c.Packets == 0 && c.Octets > 0 || c.Packets >= (c.Octets+narrowModulus)/jumboFrame):
		return c, Ambiguous
	case !packetsFit:
		c.Packets = 0
	case r.NarrowPackets && c.Packets > 0 && c.Octets/jumboFrame > c.Packets && c.Octets/schemas.MinFrame > c.Packets+narrowModulus:
		c.Packets += narrowModulus
	}
	return c, ""
}

// events subtracts counters of discards or errors. They can be cleared on their own.
func events(a, b uint64) uint64 { return uint64(max(int32(b-a), 0)) }

// topSpeed is the most Mbit/s that an interface can count. Tunnels, VLANs and
// virtual ports carry more than the speed that they state.
func topSpeed(r *schemas.CounterReading) uint32 {
	const ethernet, gigabitEthernet, aggregate = 6, 117, 161
	if t := r.Type; r.Speed >= 100 && (t == 0 || t == ethernet || t == gigabitEthernet || t == aggregate) {
		return r.Speed
	}
	return fastestMbits
}

// second rounds a time, so that samples cover whole seconds, as questions about flows do.
func second(t schemas.Timestamp) int64 { return t.Time().Round(time.Second).Unix() }
