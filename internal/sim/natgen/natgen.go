// Package natgen makes up a translator's history, so that tests know who held each port.
package natgen

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Outside is the translator's one public address.
var Outside = netip.MustParseAddr("203.0.113.7")

// Lease is what really happened.
type Lease struct {
	schemas.NATEvent // the allocation, at EventTime
	End              schemas.Timestamp
	LostRelease      bool
}

// History is leases, of which no two have a port and a protocol at once.
type History []Lease

// New returns the leases of four blocks, and of TCP and UDP sessions on two
// ports. Times are whole ticks, and a port often changes hands within one.
func New(rng *rand.Rand, start time.Time, tick time.Duration, leasesEach int) (h History) {
	slots := []schemas.NATEvent{
		{Kind: schemas.NATPortBlock, PortStart: 1024, PortEnd: 1535, PortStep: 1}, {Kind: schemas.NATPortBlock, PortStart: 1536, PortEnd: 2047, PortStep: 1},
		{Kind: schemas.NATPortBlock, PortStart: 2048, PortEnd: 2558, PortStep: 2}, {Kind: schemas.NATPortBlock, PortStart: 2049, PortEnd: 2559, PortStep: 2},
		{Kind: schemas.NATSession, PortStart: 40000, PortEnd: 40000, PortStep: 1, Proto: 6}, {Kind: schemas.NATSession, PortStart: 40000, PortEnd: 40000, PortStep: 1, Proto: 17},
		{Kind: schemas.NATBinding, PortStart: 40001, PortEnd: 40001, PortStep: 1, Proto: 6},
	}
	subscribers := []schemas.NATEvent{
		{InsideAddr: netip.MustParseAddr("10.0.0.1"), VRF: 1}, {InsideAddr: netip.MustParseAddr("10.0.0.1"), VRF: 2},
		{InsideAddr: netip.MustParseAddr("100.64.0.9")}, {InsideAddr: netip.MustParseAddr("2001:db8::5")},
	}
	for _, e := range slots {
		at, who := schemas.At(start), 0
		for n := range leasesEach {
			length := time.Duration(rng.IntN(4)) * tick
			afterLoss := n > 0 && h[len(h)-1].LostRelease
			if afterLoss { // or its holder's next lease could fall in the same tick, and nobody could pair the releases
				length += tick
			}
			lost := n < leasesEach-1 && length > 0 && rng.IntN(6) == 0
			if afterLoss || rng.IntN(5) > 0 {
				who = (who + 1 + rng.IntN(len(subscribers)-1)) % len(subscribers)
			}
			e.Action, e.EventTime, e.OutsideAddr = schemas.NATAllocate, at, Outside
			e.InsideAddr, e.VRF = subscribers[who].InsideAddr, subscribers[who].VRF
			if e.Kind != schemas.NATPortBlock {
				e.InsidePort = e.PortStart - 30000
			}
			if e.Kind == schemas.NATSession {
				e.RemoteAddr, e.RemotePort = netip.MustParseAddr("198.51.100.1"), uint16(1+n)
			}
			h = append(h, Lease{e, at.Add(length), lost})
			at = at.Add(length + time.Duration(rng.IntN(2)*2)*tick)
		}
	}
	return h
}

// Events returns what the translator reports, in no order.
func (h History) Events(rng *rand.Rand) (events []schemas.NATEvent) {
	for _, l := range h {
		if events = append(events, l.NATEvent); !l.LostRelease {
			l.Action, l.EventTime = schemas.NATRelease, l.End
			events = append(events, l.NATEvent)
		}
	}
	rng.Shuffle(len(events), func(i, j int) { events[i], events[j] = events[j], events[i] })
	return events
}

// Holder returns the lease that had a port at a time, or nil. After a lost
// release nobody can see that the port is free, so that lease goes on to the next.
func (h History) Holder(port uint16, proto uint8, at schemas.Timestamp) *Lease {
	for i, l := range slices.Backward(h) {
		if port < l.PortStart || port > l.PortEnd || (port-l.PortStart)%l.PortStep != 0 || l.Proto != 0 && l.Proto != proto || at < l.EventTime {
			continue
		}
		if at < l.End || l.LostRelease {
			return &h[i]
		}
		break
	}
	return nil
}
