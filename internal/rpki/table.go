package rpki

import (
	"net/netip"
	"sort"
	"time"

	"github.com/weirflow/weir/schemas"
)

// ImportLead is how long before the first set an imported flow still gets it. An
// import ends at the present, so a trial's first one starts before any set.
const ImportLead = 24 * time.Hour

// Table is every source's VRPs over time. It never changes. At any time, the VRPs
// in force are those of all the sources that have not expired.
type Table struct {
	history *History // only compared
	sources []source
	serial  uint32
	changed *blocks
}

// Source describes a cache or a file.
type Source struct {
	Name    string
	VRPs    int // in its latest set
	Updated time.Time
	Expires time.Time
}

// Sources lists the sources, expired or not.
func (t *Table) Sources() (all []Source) {
	for _, s := range t.sources {
		all = append(all, Source{s.name, s.size, time.Unix(int64(s.updated), 0).UTC(), time.Unix(int64(s.valid[len(s.valid)-1].until), 0).UTC()})
	}
	return all
}

// Source describes one source. One that is unknown has no VRPs, and expired long ago.
func (t *Table) Source(name string) Source {
	for _, s := range t.Sources() {
		if s.Name == name {
			return s
		}
	}
	return Source{Name: name}
}

// Latest returns a source's latest set.
func (t *Table) Latest(name string) Set {
	for i := range t.sources {
		if t.sources[i].name == name {
			return t.sources[i].latest()
		}
	}
	return nil
}

// Start returns when the first set came into force, or zero if none has.
func (t *Table) Start() (first schemas.Timestamp) {
	for _, s := range t.sources {
		if from := timestamp(s.valid[0].from); first == 0 || from < first {
			first = from
		}
	}
	return first
}

// ForImport returns the moment whose set an imported flow of some time gets.
func (t *Table) ForImport(at schemas.Timestamp) schemas.Timestamp {
	if start := t.Start(); at < start && start.Sub(at) <= ImportLead {
		return start
	}
	return at
}

func timestamp(seconds uint32) schemas.Timestamp {
	return schemas.Timestamp(seconds) * schemas.Timestamp(time.Second)
}

// InForce returns a bit for each source that has a set in force at a time.
func (t *Table) InForce(at schemas.Timestamp) (sources uint64) {
	now := second(at.Time())
	for i := range t.sources {
		valid := t.sources[i].valid
		if n := sort.Search(len(valid), func(n int) bool { return valid[n].until > now }); n < len(valid) && valid[n].holds(now) {
			sources |= 1 << i
		}
	}
	return sources
}

// covering visits the entries of some sources that cover a prefix, of any time.
func (t *Table) covering(sources uint64, prefix netip.Prefix, visit func(*entry)) {
	route := place(prefix)
	for i := range t.sources {
		if sources&(1<<i) == 0 {
			continue
		}
		// All that cover the prefix are among the parents of the last entry before it.
		entries := t.sources[i].entries
		n := sort.Search(len(entries), func(n int) bool { return comparePrefixes(&entries[n].VRP, &route) > 0 })
		for n--; n >= 0; n = int(entries[n].parent) {
			if entries[n].covers(&route) {
				visit(&entries[n])
			}
		}
	}
}

// Validate gives a route's state by some sources' VRPs of a time. The origin is 0
// for a path that ends in an AS_SET, which no VRP matches.
//
// The state is the same from the time since on, for as far as the table reaches.
// If it changes after at, since lies after at.
func (t *Table) Validate(sources uint64, prefix netip.Prefix, origin uint32, at schemas.Timestamp) (state schemas.RPKIState, since schemas.Timestamp) {
	now, changed := second(at.Time()), uint32(0)
	state = schemas.RPKINotFound
	t.covering(sources, prefix, func(e *entry) {
		if changed = max(changed, e.from); e.until != forever {
			changed = max(changed, e.until)
		}
		switch {
		case !e.holds(now):
		case e.AS == origin && origin != 0 && prefix.Bits() <= int(e.MaxLength):
			state = schemas.RPKIValid
		case state != schemas.RPKIValid:
			state = schemas.RPKIInvalid
		}
	})
	return state, timestamp(changed)
}

// RouteState is Validate with all sources, for a route with an origin as
// schemas.Attributes gives it. It is zero if no set is in force, or if it
// depends on an origin that is unknown.
func (t *Table) RouteState(prefix netip.Prefix, origin uint32, endsInSet bool, at schemas.Timestamp) schemas.RPKIState {
	sources := t.InForce(at)
	if sources == 0 {
		return 0
	}
	if endsInSet {
		origin = 0
	}
	state, _ := t.Validate(sources, prefix, origin, at)
	if state == schemas.RPKIInvalid && origin == 0 && !endsInSet {
		return 0
	}
	return state
}

// Covering returns the VRPs in force at a time that cover a prefix.
func (t *Table) Covering(prefix netip.Prefix, at schemas.Timestamp) Set {
	var found []VRP
	t.covering(t.InForce(at), prefix, func(e *entry) {
		if e.holds(second(at.Time())) {
			found = append(found, e.VRP)
		}
	})
	return NewSet(found)
}

// ChangedSince returns a test that holds for each prefix whose covering VRPs differ
// from those in an earlier Table, and for few others. It is nil if none do.
func (t *Table) ChangedSince(earlier any) func(netip.Prefix) bool {
	old, ok := earlier.(*Table)
	switch {
	case !ok || old.history != t.history || old.serial > t.serial:
		return func(netip.Prefix) bool { return true }
	case old.serial == t.serial:
		return nil
	}
	return func(prefix netip.Prefix) bool {
		first, _ := blockRange(place(prefix))
		return t.changed[first] > old.serial
	}
}
