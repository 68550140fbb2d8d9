package flow

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// What each piece of state costs, in bytes. Evictions decide which flows are decoded,
// and that must be the same on every worker, so these are constants and not
// measurements. A test checks that the real sizes are smaller.
const (
	exporterBytes = 2048
	templateBytes = 1408
	fieldBytes    = 16
	portBytes     = 64
	optionBytes   = 256
	totalsBytes   = 144
	poolBytes     = 80

	// protectedBytes is more than a usual router needs. An exporter within it is
	// evicted only after all that came later.
	protectedBytes = 64 << 10
	newcomerTime   = time.Hour
)

// budgets divides a Decoder's memory. The parts do not borrow from each other,
// so that a flood of one kind cannot displace another.
type budgets struct {
	tables     int // exporters' templates, options and totals
	attributes int // the cache of sFlow's gateway records
	streams    int // how many sequences are followed
}

func (l *Limits) divide() budgets {
	l.HeldBytes = min(l.HeldBytes, l.Memory/2)
	return budgets{tables: l.Memory - l.HeldBytes - l.Memory/8, attributes: l.Memory / 32 * 3, streams: l.Memory / 32 / optionBytes}
}

// charge notes that the tables may have grown. They are only measured once these
// notes add up to more than the budget.
func (s *state) charge(bytes int) { s.charged += uint64(bytes) }

// priority is how an exporter ranks when memory is short, lowest first.
type priority uint8

const (
	unproductive priority = iota // it has never given a flow or an event
	silent
	newcomer
	established
	numPriorities
)

// reservedEighths is how much of the budget each priority keeps against those
// above it, so that a new exporter can always get in.
var reservedEighths = [numPriorities]int{unproductive: 1, newcomer: 2}

func (e *exporter) priority(now schemas.Timestamp) priority {
	switch {
	case !e.productive:
		return unproductive
	case now.Sub(e.seen) > idleTime:
		return silent
	case now.Sub(e.firstSeen) < newcomerTime:
		return newcomer
	}
	return established
}

// enforceBudget measures the tables, and brings them down to 7/8 of the budget.
// Within a priority the largest exporters shrink first, and then the newest go.
func (d *Decoder) enforceBudget(now schemas.Timestamp) {
	var groups [numPriorities][]*exporter
	var held [numPriorities]int
	sizes, total := make(map[*exporter]int, len(d.exporters)), 0
	for _, e := range d.exporters {
		e.templates, e.updates, e.totals.flows = compact(e.templates), compact(e.updates), compact(e.totals.flows)
		s, size := e.priority(now), e.size()
		groups[s], held[s], sizes[e], total = append(groups[s], e), held[s]+size, size, total+size
	}
	eighth := d.budgets.tables / 8
	for s, group := range groups {
		excess, spare := total-7*eighth, held[s]-reservedEighths[s]*eighth
		if excess <= 0 || spare <= 0 {
			continue
		}
		goal := total - min(excess, spare)
		if priority(s) == unproductive {
			goal = total - spare // at no cost in flows, and a flood then needs far fewer of these passes
		}
		shrink := func(e *exporter, level int) {
			d.problem(e, ReasonMemoryLimit, fmt.Errorf("its templates and tables are cut from %d to %d bytes, because all exporters together fill %d", sizes[e], level, d.budgets.tables))
			size := d.shrink(e, level)
			total, sizes[e] = total-sizes[e]+size, size
		}
		slices.SortFunc(group, newestFirst)
		cutLargest(group, total-goal, protectedBytes, func(e *exporter) int { return sizes[e] }, shrink)
		for i := 0; i < len(group) && total > goal; i++ {
			shrink(group[i], 0)
		}
	}
	d.charged = uint64(min(total, 7*eighth))
}

// newestFirst orders exporters in the same way on every worker.
func newestFirst(a, b *exporter) int { return cmp.Compare(b.serial, a.serial) }

// cutLargest frees excess bytes by cutting the largest items to one level, which
// is not below floor. Among equals it starts with the first.
func cutLargest[T any](items []T, excess, floor int, size func(T) int, cut func(item T, level int)) {
	items = slices.Clone(items)
	slices.SortStableFunc(items, func(a, b T) int { return size(b) - size(a) })
	level, sum := 0, 0
	for i, item := range items {
		sum += size(item)
		if level = (sum - excess) / (i + 1); i+1 < len(items) && level >= size(items[i+1]) {
			break
		}
	}
	level = max(level, floor)
	for _, item := range items {
		before := size(item)
		if excess <= 0 || before <= level {
			return
		}
		cut(item, level)
		excess -= before - size(item)
	}
}

// shrink forgets what an exporter can best do without, until it has at most level
// bytes. It returns its new size.
func (d *Decoder) shrink(e *exporter, level int) int {
	for _, forget := range []func(excess int){
		func(excess int) { e.forgetTemplates(excess, false) },
		func(int) { e.interfaces, e.updates, e.pools = nil, nil, nil },
		func(excess int) { e.totals.keepLargest(len(e.totals.flows) - excess/totalsBytes - 1) },
		func(int) {
			if e.optionsSize() > level/2 {
				e.samplers, e.vrfs, e.identities, e.bootTimes, e.abandoned = samplers{}, nil, nil, nil, nil
			}
		},
		func(excess int) { e.forgetTemplates(excess, true) },
	} {
		size := e.size()
		if size <= level {
			return size
		}
		forget(size - level)
	}
	if level == 0 && len(e.queues) == 0 {
		delete(d.exporters, e.exporterKey)
		d.last = nil
		return 0
	}
	return e.size()
}

// forgetTemplates frees excess bytes of the templates that data has used, or has
// not, starting with the least recently sent.
func (e *exporter) forgetTemplates(excess int, used bool) {
	for _, key := range e.oldestTemplates() {
		if entry := e.templates[key]; excess > 0 && entry.used == used {
			excess -= entry.size()
			delete(e.templates, key)
		}
	}
	e.templates = compact(e.templates)
}

// keepLast keeps the n entries of a map that come last in an order.
func keepLast[K comparable, V any](m *map[K]V, n int, compare func(a, b K) int) {
	keys := slices.SortedFunc(maps.Keys(*m), compare)
	for _, key := range keys[:len(keys)-min(max(n, 0), len(keys))] {
		delete(*m, key)
	}
	*m = compact(*m)
}

// compact copies a map, which keeps the room of deleted entries otherwise.
func compact[K comparable, V any](m map[K]V) map[K]V {
	if len(m) == 0 {
		return nil
	}
	copied := make(map[K]V, len(m))
	maps.Copy(copied, m)
	return copied
}

func (e *exporter) size() int {
	size := exporterBytes + e.optionsSize() + len(e.totals.flows)*totalsBytes + len(e.updates)*totalsBytes + len(e.pools)*poolBytes
	for _, entry := range e.templates {
		size += entry.size()
	}
	for _, i := range e.interfaces {
		size += optionBytes + len(i.Name) + len(i.Description)
	}
	return size
}

func (e *exporter) optionsSize() int {
	size := portsSize(e.samplers.rates, 2*optionBytes, portBytes) + portsSize(e.samplers.sequences, optionBytes, optionBytes) +
		portsSize(e.identities, optionBytes, portBytes) + portsSize(e.bootTimes, optionBytes, portBytes) + len(e.abandoned)*optionBytes
	for _, v := range e.vrfs {
		size += optionBytes + len(v.name)
	}
	return size
}

func portsSize[K comparable, V any](m map[K]byPort[V], entryBytes, valueBytes int) (size int) {
	for _, ports := range m {
		size += entryBytes + len(ports)*valueBytes
	}
	return size
}

func (t *template) size() int { return templateBytes + len(t.specs)*fieldBytes }

func (e *templateEntry) size() (size int) {
	for i, p := range e.ports {
		if size += portBytes; sameTemplate(e.ports[:i], p.value.definition) == nil {
			size += p.value.size()
		}
	}
	return size
}
