// Package nat works out who held a translated port at a time, from a
// translator's events. It does no I/O. docs/reference/nat.md has the rules.
package nat

import (
	"cmp"
	"time"

	"github.com/weirflow/weir/internal/privateip"
	"github.com/weirflow/weir/schemas"
)

// Event is a row of the table of NAT events.
type Event struct {
	schemas.NATEvent
	Position uint32 // among the events of its Kafka record
	Carried  bool   // a copy of an allocation that outlasted the retention
}

// Append adds a partition's next events, and numbers those of each record.
func Append(rows []Event, events ...schemas.NATEvent) []Event {
	for _, e := range events {
		row := Event{NATEvent: e}
		if n := len(rows); n > 0 && rows[n-1].KafkaOffset == e.KafkaOffset {
			row.Position = rows[n-1].Position + 1
		}
		rows = append(rows, row)
	}
	return rows
}

// compare orders events as they happened. It gives 0 for copies of one event.
func compare(a, b Event) int {
	return cmp.Or(cmp.Compare(a.EventTime, b.EventTime), cmp.Compare(a.KafkaPartition, b.KafkaPartition),
		cmp.Compare(a.KafkaOffset, b.KafkaOffset), cmp.Compare(a.Position, b.Position))
}

// Margin is how long events outlive their retention, so that open blocks can be carried.
const Margin = 48 * time.Hour

// Horizon returns the earliest time that can be asked about, given that of the
// table's oldest rows. Both are zero if rows are kept for ever.
func Horizon(oldest, now time.Time) time.Time {
	switch kept := now.Sub(oldest); {
	case oldest.IsZero():
		return oldest
	case kept <= Margin: // a TTL of the user's own leaves no room for the whole margin
		return oldest.Add(kept / 2)
	}
	return oldest.Add(Margin)
}

// CarryTime returns the time to which open blocks must have been carried. It moves once a day.
func CarryTime(oldest, now time.Time) time.Time { return Horizon(oldest, now).Truncate(24 * time.Hour) }

// LastPort returns the highest port that the event is known to cover.
func (e *Event) LastPort() uint16 { return max(e.PortStart, e.PortEnd) }

func (e *Event) covers(port uint16) bool {
	return e.PortStart <= port && port <= e.LastPort() && (port-e.PortStart)%max(e.PortStep, 1) == 0
}

func (e *Event) sharesPort(other *Event) bool {
	if step := e.PortStep; step > 1 && step == other.PortStep && e.PortStart%step != other.PortStart%step {
		return false // interleaved blocks, which the loop would be slow to tell apart
	}
	for port := int(max(e.PortStart, other.PortStart)); port <= int(min(e.LastPort(), other.LastPort())); port++ {
		if e.covers(uint16(port)) && other.covers(uint16(port)) {
			return true
		}
	}
	return false
}

// agree reports whether two values are equal, where both are known.
func agree[T comparable](a, b T) bool {
	var unknown T
	return a == b || a == unknown || b == unknown
}

// sameSubscriber allows for a VRF's name, which can be learned between two events.
func (e *Event) sameSubscriber(other *Event) bool {
	return e.InsideAddr == other.InsideAddr && e.VRF == other.VRF && agree(e.VRFName, other.VRFName)
}

func (e *Event) sameExporter(other *Event) bool {
	return e.Exporter == other.Exporter && e.Site == other.Site
}

func (e *Event) sameRemote(other *Event) bool {
	return agree(e.RemoteAddr, other.RemoteAddr) && agree(e.RemotePort, other.RemotePort)
}

// samePool reports whether two events mean the same outside address. A public one
// is the same on every translator, as after a failover, but a private one is not.
func (e *Event) samePool(other *Event) bool {
	return e.sameExporter(other) || !privateip.Is(e.OutsideAddr)
}

func (e *Event) overlaps(other *Event) bool {
	return e.samePool(other) && agree(e.Proto, other.Proto) && e.sharesPort(other)
}

// competes reports whether two events give one port to different subscribers. A
// whole address competes with nothing, since translators also share them.
func (e *Event) competes(other *Event) bool {
	return e.Kind != schemas.NATAddress && other.Kind != schemas.NATAddress && !e.sameSubscriber(other) && e.overlaps(other)
}

// excludes reports whether the two cannot hold at once. Sessions towards
// different remote ends can, on a translator that overloads its ports.
func (e *Event) excludes(other *Event) bool {
	return e.competes(other) && (e.Kind != schemas.NATSession || other.Kind != schemas.NATSession || e.sameRemote(other))
}

// repeats reports whether e announces the same allocation again.
func (e *Event) repeats(a *Event) bool {
	return e.Kind == a.Kind && e.Proto == a.Proto && e.PortStart == a.PortStart && e.PortEnd == a.PortEnd &&
		e.sameSubscriber(a) && e.sameRemote(a) && e.sameExporter(a)
}

// releases reports whether e ends the allocation a. A block takes its bindings
// with it, and a binding its sessions.
func (e *Event) releases(a *Event) bool {
	switch {
	case e.Kind < a.Kind, e.Kind == schemas.NATAddress && a.Kind != e.Kind:
		return false
	case e.InsideAddr.IsValid() && !e.sameSubscriber(a), e.Kind == schemas.NATSession && !e.sameRemote(a):
		return false
	case e.OutsideAddr.IsValid():
		return e.overlaps(a)
	case !e.sameExporter(a) || !agree(e.Proto, a.Proto):
		return false
	case e.Kind >= schemas.NATPortBlock:
		return e.Kind == a.Kind && e.PortStart == a.PortStart
	}
	return e.InsidePort == a.InsidePort
}
