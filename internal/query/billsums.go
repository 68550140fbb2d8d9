package query

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/schemas"
)

// mostCells bounds the sums that one statement returns, unless a day has more.
const mostCells = 2_000_000

// classes numbers the sets of accounts that take the same rows, from 1. ClickHouse sums
// by class, so a row is read once however many accounts share it.
type classes struct {
	numbers map[string]int
	of      [][]share // by draft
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
func (g *billGroup) lookUpClass(hash string, byHash map[uint64]int) string {
	hashes, numbers := []string{"0"}, []string{"0"}
	for h, class := range byHash {
		if class != 0 {
			hashes, numbers = append(hashes, fmt.Sprint(h)), append(numbers, fmt.Sprint(class))
		}
	}
	list := func(items []string, itemType string) string {
		return g.literal("["+strings.Join(items, ",")+"]", "Array("+itemType+")")
	}
	return fmt.Sprintf("transform(%s, %s, %s, toUInt32(0))", hash, list(hashes, "UInt64"), list(numbers, "UInt32"))
}

// classifyFlows returns the classes of flows, the columns that tell them, and the SQL for a source's row.
// Unless an interface changed hands, its exporter and index do, and no labels need to be read.
func (g *billGroup) classifyFlows() (c *classes, from, to int, sql string) {
	c = g.newClasses()
	byPort, byAll, stable := map[uint64]int{}, map[uint64]int{}, g.ofPorts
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
			stable = false
		}
		byPort[s.hashes[0]], byAll[s.hashes[1]] = class, class
	}
	if stable {
		return c, 1, 3, g.lookUpClass(hashKeys(1, 2), byPort)
	}
	return c, 0, len(g.by), g.lookUpClass(hashKeys(1, len(g.by)), byAll)
}

// classifyCounters returns the classes of interfaces, and the SQL for a row of counters.
func (g *billGroup) classifyCounters(ctx context.Context) (c *classes, sql string, err error) {
	c = g.newClasses()
	if !g.ofPorts {
		return c, "", nil
	}
	takers := map[portID]map[int]Period{}
	for n, d := range g.drafts {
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
	const hash = "cityHash64(site, exporter, if_index)"
	byHash := map[uint64]int{}
	var hashes []uint64
	err = g.lookUp(ctx, "SELECT groupArray("+hash+") FROM (SELECT splitByChar(' ', Id) AS Parts, Parts[3] AS site, toIPv6OrDefault(Parts[2]) AS exporter, "+
		"toUInt32OrZero(Parts[1]) AS if_index FROM (SELECT arrayJoin(splitByChar(',', "+g.params.Add("String", strings.Join(ids, ","))+")) AS Id)) "+
		"WHERE EXISTS (SELECT 1 FROM interface_counters WHERE "+g.during(g.span)+")", func() {}, &hashes)
	if len(hashes) != len(ports) { // there are no counters
		return c, "", err
	}
	for i, id := range ports {
		byHash[hashes[i]] = c.number(takers[id])
	}
	return c, g.lookUpClass(hash, byHash), err
}

// sums holds a class's totals for each sample, as ClickHouse's RowBinary has them.
type sums string

func (s sums) at(i int) uint64 { return binary.LittleEndian.Uint64([]byte(s[8*i : 8*i+8])) }

// sumByClass reads, for each of some amounts, the sums of each class.
func (g *billGroup) sumByClass(ctx context.Context, p Period, class, time, source string, amounts ...string) (map[int][]sums, error) {
	samples := int(p.seconds() / billing.Step)
	var list []string
	for _, amount := range amounts {
		list = append(list, fmt.Sprintf("formatRow('RowBinary', sumResample(0, %d, 1)(toUInt64(%s), Sample))", samples, amount))
	}
	found := map[int][]sums{}
	return found, g.selectRows(ctx, fmt.Sprintf("WITH intDiv(toUInt32(%s - %s), toUInt32(%d)) AS Sample\nSELECT %s AS Class, %s\nFROM %s GROUP BY Class HAVING Class > 0",
		time, g.number(p.From), billing.Step, class, strings.Join(list, ", "), source), func(row []any) error {
		class, _ := row[0].(uint32)
		for _, column := range row[1:] {
			packed, _ := column.(string)
			if len(packed) < 8*samples {
				return fmt.Errorf("ClickHouse returned %d bytes for %d samples", len(packed), samples)
			}
			found[int(class)] = append(found[int(class)], sums(packed[len(packed)-8*samples:])) // after their count
		}
		return nil
	})
}

// sum reads the samples some days at a time, and gives them to the accounts' meters.
func (g *billGroup) sum(ctx context.Context, heard coverage) error {
	ofFlows, firstKey, lastKey, flowClass := g.classifyFlows()
	ofCounters, counterClass, err := g.classifyCounters(ctx)
	if err != nil {
		return err
	}
	octets := func(side string) string {
		if g.drafts[0].account.Frames {
			return side + "_octets"
		}
		return fmt.Sprintf("%s_octets - least(%[1]s_octets, %d * %[1]s_packets)", side, schemas.EthernetHeader+schemas.EthernetFCS)
	}
	silent := make([]periods, len(g.drafts))
	for n, d := range g.drafts {
		silent[n] = merged(slices.Concat(slices.Collect(maps.Values(d.silences(heard)))...))
	}
	length := max(mostCells/int64(max(len(ofFlows.numbers), len(ofCounters.numbers), 1))*billing.Step/day, 1) * day
	var w window
	for from := g.span.From; from < g.span.To; from = w.To {
		w.Period, w.flows, w.counters = Period{from, min(floor(from, day)+length, g.span.To)}, [2]map[int][]sums{}, nil
		for side, t := range g.traffic {
			if t.read, t.By = w.Period, t.By[firstKey:lastKey]; len(ofFlows.numbers) > 0 {
				if w.flows[side], err = g.sumByClass(ctx, w.Period, flowClass, "Time", nested(g.source(t, billing.Step)), "Amount"); err != nil {
					return err
				}
			}
		}
		if counterClass != "" {
			w.counters, err = g.sumByClass(ctx, w.Period, counterClass, rowTime, g.counterRows(w.Period), octets("in"), octets("out"), fmt.Sprint("seconds >= ", billing.Step))
			if err != nil {
				return err
			}
		}
		for n, d := range g.drafts {
			if d.Problem == "" {
				w.feed(d, ofFlows.of[n], ofCounters.of[n], silent[n])
			}
		}
	}
	return nil
}

// window is the sums of some days.
type window struct {
	Period
	flows    [2]map[int][]sums
	counters map[int][]sums // in, out, and the interfaces that counted for the whole sample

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
		if in := w.flows[0][s.class]; in != nil {
			for i := range slots {
				slots[i].flows.In += in[0].at(i)
			}
		}
		if out := w.flows[1][s.class]; out != nil {
			for i := range slots {
				slots[i].flows.Out += out[0].at(i)
			}
		}
	}
	for _, s := range counters {
		c := w.counters[s.class]
		for i, end := w.indexes(s.Period); i < end && c != nil; i++ {
			slots[i].counters.In += c[0].at(i)
			slots[i].counters.Out += c[1].at(i)
			slots[i].counted += int32(c[2].at(i))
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
		s.counters.Whole = s.inUse > 0 && s.counted == s.inUse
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
