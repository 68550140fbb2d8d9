package nat

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Result is what the events say about one port at one time.
type Result struct {
	Holders []*Lease // one for each subscriber
	// Handover says that yet another subscriber had the port within a second of the time.
	Handover bool
	// Unsized says that a block was open that may reach the port, but whose size is unknown.
	Unsized bool
	// Seen says that the port has had a lease at some time.
	Seen bool
}

// Certain reports whether both ends of the lease are known, or it is still open.
func (l *Lease) Certain() bool { return !l.NoStart && !l.NoEnd }

// Resolve finds who held a port of the events' outside address. Protocol 0 is any.
func Resolve(events []Event, port uint16, proto uint8, at schemas.Timestamp) (r Result) {
	var leases []*Lease
	for _, l := range Leases(events) {
		switch {
		case !agree(l.Proto, proto):
		case l.covers(port):
			leases = append(leases, l)
		case l.Kind == schemas.NATPortBlock && l.PortEnd == 0 && l.PortStart < port && l.From <= at && at < l.To:
			r.Unsized = true
		}
	}
	// Where ports are logged too, having the address does not mean having the port.
	if slices.ContainsFunc(leases, func(l *Lease) bool { return l.Kind != schemas.NATAddress }) {
		leases = slices.DeleteFunc(leases, func(l *Lease) bool { return l.Kind == schemas.NATAddress })
	}
	// A subscriber's best lease is a certain one, then the widest, then the oldest.
	doubt := map[bool]int{false: 1}
	slices.SortStableFunc(leases, func(a, b *Lease) int {
		return cmp.Or(cmp.Compare(doubt[a.Certain()], doubt[b.Certain()]), cmp.Compare(b.Kind, a.Kind))
	})
	listed := func(l *Lease) bool {
		return slices.ContainsFunc(r.Holders, func(h *Lease) bool { return h.sameSubscriber(&l.Event) && h.samePool(&l.Event) })
	}
	for _, l := range leases {
		overruled := !l.Certain() && slices.ContainsFunc(r.Holders, func(h *Lease) bool { return h.Certain() && h.excludes(&l.Event) })
		if l.From <= at && at < l.To && !listed(l) && !overruled {
			r.Holders = append(r.Holders, l)
		}
	}
	r.Seen = len(leases) > 0
	r.Handover = slices.ContainsFunc(leases, func(l *Lease) bool {
		return l.From < at.Add(time.Second) && l.To > at.Add(-time.Second) && !listed(l)
	})
	return r
}
