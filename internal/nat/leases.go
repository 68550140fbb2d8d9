package nat

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Lease is the time [From, To) for which a subscriber had some ports.
type Lease struct {
	Event // the allocation, or the release if that is all there is

	From, To schemas.Timestamp // To is Never while it is open
	// NoStart and NoEnd say that an event is missing, so that From or To is only a bound.
	NoStart, NoEnd bool
}

// Never is the end of an open lease.
const Never = schemas.Timestamp(math.MaxInt64)

const (
	// reordering is how long after a port's next allocation its release may be dated.
	reordering = time.Minute
	// longestUnseenSession is how far back a lone release of a single port counts.
	longestUnseenSession = time.Hour
)

// Leases pairs the events of one outside address, with the releases that name no
// outside address. They may come in any order, and more than once. It reorders them.
func Leases(events []Event) []*Lease {
	slices.SortFunc(events, compare)
	events = slices.CompactFunc(events, func(a, b Event) bool { return compare(a, b) == 0 })
	var h history
	for len(events) > 0 {
		n := 1
		for n < len(events) && events[n].EventTime == events[0].EventTime {
			n++
		}
		h.apply(events[:n])
		events = events[n:]
	}
	// A session that is never released has ended by the time that another subscriber gets its port.
	for _, l := range h.open {
		if i := slices.IndexFunc(h.all, func(next *Lease) bool { return next.From > l.From && !next.NoStart && next.competes(&l.Event) }); i >= 0 {
			l.To, l.NoEnd = h.all[i].From, true
		}
	}
	return h.all
}

type history struct{ all, open []*Lease }

// apply takes the events of one tick of the exporter's clock. Their order of
// arrival proves nothing, so it takes the one that makes sense: old leases end,
// others begin and end, and then those begin that last.
func (h *history) apply(tick []Event) {
	var allocations, releases []*Event
	for i := range tick {
		switch e := &tick[i]; {
		case e.Action == schemas.NATAllocate && e.InsideAddr.IsValid() && e.OutsideAddr.IsValid():
			allocations = append(allocations, e)
		case e.Action == schemas.NATRelease && !h.release(e):
			releases = append(releases, e)
		}
	}
	for _, e := range releases {
		if i := slices.IndexFunc(allocations, e.releases); i >= 0 {
			h.allocate(allocations[i])
			h.release(e)
			allocations = slices.Delete(allocations, i, i+1)
		} else {
			h.releaseUnopened(e)
		}
	}
	for _, e := range allocations {
		h.allocate(e)
	}
}

// end closes the open leases that match, and reports whether there were any.
func (h *history) end(at schemas.Timestamp, noEnd bool, match func(*Event) bool) bool {
	before := len(h.open)
	h.open = slices.DeleteFunc(h.open, func(l *Lease) bool {
		if match(&l.Event) {
			l.To, l.NoEnd = at, noEnd
		}
		return l.To != Never
	})
	return len(h.open) < before
}

// release reports whether e has ended a lease of its own kind.
func (h *history) release(e *Event) bool {
	own := slices.ContainsFunc(h.open, func(l *Lease) bool { return l.Kind == e.Kind && e.releases(&l.Event) })
	return h.end(e.EventTime, false, e.releases) && (own || e.Kind < schemas.NATPortBlock)
}

func (h *history) allocate(e *Event) {
	h.end(e.EventTime, true, e.excludes)
	if !slices.ContainsFunc(h.open, func(l *Lease) bool { return e.repeats(&l.Event) }) {
		l := &Lease{Event: *e, From: e.EventTime, To: Never}
		h.all, h.open = append(h.all, l), append(h.open, l)
	}
}

// releaseUnopened takes a release that is late or repeated, or whose allocation is missing.
func (h *history) releaseUnopened(e *Event) {
	recently := e.EventTime.Add(-reordering)
	lease := &Lease{Event: *e, From: e.Since, To: e.EventTime, NoStart: e.Since == 0}
	if lease.NoStart && e.Kind < schemas.NATPortBlock {
		lease.From = e.EventTime.Add(-longestUnseenSession)
	}
	for _, l := range slices.Backward(h.all) {
		own := l.Kind == e.Kind && e.releases(&l.Event)
		switch {
		case own && l.To >= recently && (l.NoEnd || l.To == e.EventTime):
			l.NoEnd = false
			return
		case !lease.NoStart || !own && !e.excludes(&l.Event):
		case l.To == Never || l.NoEnd:
			lease.From = max(lease.From, l.From)
		default:
			lease.From = max(lease.From, l.To)
		}
	}
	if !e.InsideAddr.IsValid() || !e.OutsideAddr.IsValid() {
		return
	}
	h.all = append(h.all, lease)
	taken := cmp.Or(e.Since, e.EventTime) // by then, whoever had the port before had lost it
	h.end(taken, true, func(a *Event) bool { return a.EventTime < min(recently, taken) && e.excludes(a) })
}

// OpenBlocks returns the allocations of blocks and whole addresses that the
// events leave open, as copies to be stored under a later time.
func OpenBlocks(events []Event, at schemas.Timestamp) (open []Event) {
	for _, l := range Leases(events) {
		if l.To == Never && l.Kind >= schemas.NATPortBlock {
			l.Time, l.Carried = at, true
			open = append(open, l.Event)
		}
	}
	return open
}
