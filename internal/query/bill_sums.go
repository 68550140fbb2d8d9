package query

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/schemas"
)

// maxCells bounds the sums that one statement returns, unless a day has more.
const maxCells = 2_000_000

// classes numbers the sets of accounts that take the same rows, from 1. ClickHouse sums
// by class, so a row is read once however many accounts share it.
type classes struct {
	numbers map[string]int
	of      [][]share // by draft
	byHash  map[uint64]int

	byPort  bool // of flows: the exporter and the index tell the class, so no labels are read
	project bool // their table has many rows for each interface, so plain sums from its projection are faster
}

// share is an account's part in a class.
type share struct {
	class int
	Period
}

// number returns the class of rows that some drafts take, each during a period.
func (c *classes) number(takers map[int]Period) int {
	key := fmt.Sprint(takers) // in the order of the keys
	if c.numbers[key] == 0 {
		c.numbers[key] = len(c.numbers) + 1
		for n, p := range takers {
			c.of[n] = append(c.of[n], share{c.numbers[key], p})
		}
	}
	return c.numbers[key]
}

func (g *billGroup) newClasses() *classes {
	return &classes{numbers: map[string]int{}, of: make([][]share, len(g.drafts))}
}

// lookUpClass is the SQL that gives a hash its class, or 0.
func (g *billGroup) lookUpClass(hash string, c *classes) string {
	hashes, numbers := []string{"0"}, []string{"0"}
	for h, class := range c.byHash {
		if class != 0 {
			hashes, numbers = append(hashes, strconv.FormatUint(h, 10)), append(numbers, strconv.Itoa(class))
		}
	}
	list := func(items []string, itemType string) string {
		return g.literal("["+strings.Join(items, ",")+"]", "Array("+itemType+")")
	}
	return fmt.Sprintf("transform(%s, %s, %s, toUInt32(0))", hash, list(hashes, "UInt64"), list(numbers, "UInt32"))
}

// classifyFlows goes by exporter and index, unless an interface changed hands.
func (g *billGroup) classifyFlows(ctx context.Context) (*classes, error) {
	c := g.newClasses()
	c.byPort = g.ofPorts
	byPort, byAll := map[uint64]int{}, map[uint64]int{}
	for i, s := range g.seen {
		if s.To <= g.span.From {
			continue
		}
		takers, class := map[int]Period{}, 0
		for _, n := range g.matches[i] {
			takers[n] = g.span
		}
		if len(takers) > 0 {
			class = c.number(takers)
		}
		if before, has := byPort[s.hashes[0]]; has && before != class {
			c.byPort = false
		}
		byPort[s.hashes[0]], byAll[s.hashes[1]] = class, class
	}
	if c.byHash = byAll; !c.byPort {
		return c, nil
	}
	c.byHash = byPort
	var rows uint64
	err := g.lookUp(ctx, "SELECT count() FROM flows_5m WHERE "+g.during(g.span), func() {}, &rows)
	c.project = rows > 3*uint64(len(byPort))*uint64(g.span.seconds()/billing.Step)
	return c, err
}

var counterHash = hashPort("exporter", "if_index") + " + cityHash64(site)"

// classifyCounters has no classes if there are no counters.
func (g *billGroup) classifyCounters(ctx context.Context) (*classes, error) {
	c := g.newClasses()
	if !g.ofPorts {
		return c, nil
	}
	var some bool
	err := g.lookUp(ctx, "SELECT 1 FROM interface_counters WHERE "+g.during(g.span)+" LIMIT 1", func() { some = true })
	if err != nil || !some {
		return c, err
	}
	takers := map[portID]map[int]Period{}
	for n, d := range g.drafts {
		if d.onTrunk {
			continue
		}
		for _, l := range d.links {
			if takers[l.portID] == nil {
				takers[l.portID] = map[int]Period{}
			}
			takers[l.portID][n] = Period{max(l.From, g.span.From), min(l.To, g.span.To)}
		}
	}
	var ids []string
	ports := slices.Collect(maps.Keys(takers))
	for _, id := range ports {
		ids = append(ids, fmt.Sprint(id.index, " ", id.exporter, " ", id.site))
	}
	c.byHash = map[uint64]int{}
	var hashes []uint64
	err = g.lookUp(ctx, "SELECT groupArray("+counterHash+") FROM (SELECT splitByChar(' ', Id) AS Parts, Parts[3] AS site, toIPv6OrDefault(Parts[2]) AS exporter, "+
		"toUInt32OrZero(Parts[1]) AS if_index FROM (SELECT arrayJoin(splitByChar(',', "+g.params.Add("String", strings.Join(ids, ","))+")) AS Id))", func() {}, &hashes)
	if len(hashes) != len(ports) {
		return c, err
	}
	for i, id := range ports {
		c.byHash[hashes[i]] = c.number(takers[id])
	}
	return c, err
}

// sums is an array of totals, as ClickHouse's RowBinary has them.
type sums string

func (s sums) at(i int) uint64 { return binary.LittleEndian.Uint64([]byte(s[8*i : 8*i+8])) }

// term is an amount, and the place in an array to which it is added.
type term struct{ amount, place string }

// sumArrays reads, for each value of a key below keys, an array of some length for each term. One with no rows is nil.
// The key should be what the table is sorted by: rows that follow each other then add to
// the same array, which stays in the processor's cache however many accounts there are.
func (g *billGroup) sumArrays(ctx context.Context, key string, keys, length int, source string, terms ...term) ([][]sums, error) {
	var list []string
	for _, t := range terms {
		list = append(list, fmt.Sprintf("formatRow('RowBinary', sumResample(0, %d, 1)(toUInt64(%s), %s))", length, t.amount, t.place))
	}
	found := make([][]sums, keys)
	return found, g.selectRows(ctx, fmt.Sprintf("SELECT %s AS Which, %s\nFROM %s GROUP BY Which", key, strings.Join(list, ", "), source), func(row []any) error {
		key, _ := row[0].(uint32)
		for _, column := range row[1:] {
			packed, _ := column.(string)
			if len(packed) < 8*length || int(key) >= keys {
				return fmt.Errorf("ClickHouse returned %d bytes for the %d sums of array %d", len(packed), length, key)
			}
			found[key] = append(found[key], sums(packed[len(packed)-8*length:])) // after their count
		}
		return nil
	})
}

// sampleOf is the SQL for the number of a time's sample in a period.
func (g *billGroup) sampleOf(time string, p Period) string {
	return fmt.Sprintf("intDiv(toUInt32(%s - %s), toUInt32(%d))", time, g.number(p.From), billing.Step)
}

// sum reads the samples some days at a time, and gives them to the accounts' meters.
func (g *billGroup) sum(ctx context.Context, heard coverage) error {
	flows, err := g.classifyFlows(ctx)
	if err != nil {
		return err
	}
	counters, err := g.classifyCounters(ctx)
	if err != nil {
		return err
	}
	silent := make([]periods, len(g.drafts))
	for n, d := range g.drafts {
		silent[n] = joined(d.silences(heard))
	}
	length := max(maxCells/int64(max(len(flows.numbers), len(counters.numbers), 1))*billing.Step/day, 1) * day
	var w window
	for from := g.span.From; from < g.span.To; from = w.To {
		w = window{Period: Period{from, min(floor(from, day)+length, g.span.To)}, slots: w.slots}
		if w.flows, err = g.sumFlows(ctx, w.Period, flows); err != nil {
			return err
		}
		if w.counters, err = g.sumCounters(ctx, w.Period, counters); err != nil {
			return err
		}
		for n, d := range g.drafts {
			if d.Problem == "" {
				w.feed(d, flows.of[n], counters.of[n], silent[n])
			}
		}
	}
	return nil
}

// sumFlows reads, for each direction and sample, the bytes of each class.
func (g *billGroup) sumFlows(ctx context.Context, p Period, c *classes) (bySide [2][]sums, err error) {
	if len(c.numbers) == 0 {
		return bySide, nil
	}
	read := func(side int, time, source string, terms ...term) error {
		found, err := g.sumArrays(ctx, g.sampleOf(time, p), billing.Period(p).Samples(), len(c.numbers)+1, source, terms...)
		for n := range terms {
			bySide[side+n] = make([]sums, len(found))
			for i, arrays := range found {
				if arrays != nil {
					bySide[side+n][i] = arrays[n]
				}
			}
		}
		return err
	}
	if c.byPort && !c.project && !g.traffic[0].timed && !g.traffic[1].timed { // one pass serves both directions
		var terms []term
		for _, t := range g.traffic {
			terms = append(terms, term{t.Unit.counter() + " * (1" + g.conditions(t) + ")", g.lookUpClass(hashPort("exporter", t.By[2].Name), c)})
		}
		err = read(0, rowTime, "flows_5m WHERE "+g.during(p), terms...)
		return bySide, err
	}
	for side, t := range g.traffic {
		hash := hashKeys(len(g.by))
		if t.read = p; c.byPort {
			t.By, hash = t.By[1:3], hashPort("Key1", "Key2")
		}
		sources, sum := g.sources(t, billing.Step), term{"Amount", g.lookUpClass(hash, c)}
		if c.project {
			for i, source := range sources {
				sources[i] = fmt.Sprintf("SELECT Time, %s AS Class, sum(Amount) AS Bytes FROM %s GROUP BY Time, Class", sum.place, nested(source))
			}
			sum = term{"Bytes", "Class"}
		}
		if err := read(side, "Time", nested(union(sources)), sum); err != nil {
			return bySide, err
		}
	}
	return bySide, nil
}

// octetBits holds the octets of a sum of counters, which is up to 120 Tbit/s. The bits above count its interfaces, modulo 4,096.
const octetBits = 52

// sumCounters reads, for each class and sample, the octets of both directions with that count.
// It reads the input by itself too, if a bill needs it.
func (g *billGroup) sumCounters(ctx context.Context, p Period, c *classes) ([][]sums, error) {
	if len(c.numbers) == 0 {
		return nil, nil
	}
	octets := func(side string) string {
		if g.drafts[0].account.Frames {
			return side + "_octets"
		}
		return fmt.Sprintf("toUInt64(%s_octets - least(%[1]s_octets, %d * %[1]s_packets))", side, schemas.EthernetHeader+schemas.EthernetFCS)
	}
	sample := g.sampleOf(rowTime, p)
	terms := []term{{fmt.Sprintf("%s + %s + (seconds >= %d) * %d", octets("in"), octets("out"), billing.Step, uint64(1)<<octetBits), sample}}
	if slices.ContainsFunc(g.drafts, func(d *draft) bool { return d.account.Source != billing.Flows }) {
		terms = append(terms, term{octets("in"), sample})
	}
	return g.sumArrays(ctx, g.lookUpClass(counterHash, c), len(c.numbers)+1, billing.Period(p).Samples(), g.counterRows(p), terms...)
}

// window is the sums of some days.
type window struct {
	Period
	flows    [2][]sums // as sumFlows reads them
	counters [][]sums  // as sumCounters does

	slots []slot // reused for each account
}

type slot struct {
	flows, counters billing.Reading
	counted, inUse  int32 // interfaces
}

// indexes returns the range of the window's samples that p touches.
func (w *window) indexes(p Period) (from, to int) {
	index := func(t int64) int { return int(min(max(t, w.From), w.To) - w.From) }
	from = index(p.From) / billing.Step
	if index(p.To) <= index(p.From) {
		return from, from
	}
	return from, (index(p.To) + billing.Step - 1) / billing.Step
}

func (w *window) feed(d *draft, flows, counters []share, silent periods) {
	_, n := w.indexes(w.Period)
	w.slots = slices.Grow(w.slots[:0], n)[:n]
	slots := w.slots
	for i := range slots {
		slots[i] = slot{flows: billing.Reading{Whole: true}}
	}
	for _, p := range silent {
		for i, end := w.indexes(p); i < end; i++ {
			slots[i].flows.Whole = false
		}
	}
	for _, s := range flows {
		for i, in := range w.flows[0] {
			if in != "" {
				slots[i].flows.In += in.at(s.class)
			}
			if out := w.flows[1][i]; out != "" {
				slots[i].flows.Out += out.at(s.class)
			}
		}
	}
	for _, s := range counters {
		c := w.counters[s.class]
		for i, end := w.indexes(s.Period); i < end && c != nil; i++ {
			var in uint64 // a ratio needs only the total
			if len(c) > 1 {
				in = c[1].at(i)
			}
			slots[i].counters.In += in
			slots[i].counters.Out += c[0].at(i)%(1<<octetBits) - in
			slots[i].counted += int32(c[0].at(i) >> octetBits)
		}
	}
	if len(w.counters) > 0 {
		for _, p := range d.inUse() {
			for i, end := w.indexes(p); i < end; i++ {
				slots[i].inUse++
			}
		}
	}
	for i, end := w.indexes(Period(d.read)); i < end; i++ {
		s := &slots[i]
		s.counters.Whole = s.inUse > 0 && (s.counted-s.inUse)%(1<<(64-octetBits)) == 0
		d.meter.Add(s.flows, s.counters)
	}
}

// inUse returns a period for each interface and each time that it is the account's. One whose index changed is still one.
func (d *draft) inUse() (all []Period) {
	byName := map[[3]string][]Period{}
	for _, l := range d.links {
		if key := [3]string{l.site, l.exporter, l.name}; l.name == "" {
			all = append(all, l.Period)
		} else {
			byName[key] = append(byName[key], l.Period)
		}
	}
	for _, times := range byName {
		all = append(all, merged(times)...)
	}
	return all
}
