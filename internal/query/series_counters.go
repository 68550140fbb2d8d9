package query

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// maxCounted is the most interfaces whose counters a graph sums.
const maxCounted = 256

// linkSide returns the direction in which t is all the traffic of some links, if it is.
func (t Traffic) linkSide() (d int, is bool) {
	d = slices.Index([]Count{In, Out}, t.Count)
	if d < 0 || t.Unit == Flows {
		return 0, false
	}
	for _, name := range t.Filter.Columns() {
		if builtIn.Find(name) != nil && strings.HasPrefix(name, linkColumns[d]) {
			is = true
		} else if builtIn.Find(name) == nil || name != "site" && !strings.HasPrefix(name, "exporter") {
			return 0, false
		}
	}
	return d, is && t.Filter.InRollups() && (t.Unit.interfaceColumn() == "" || t.Unit.interfaceColumn() == linkColumns[d])
}

// counterLine returns what the counters of a prepared t's links show in each bucket, in its
// unit. It is nil unless t is all of their traffic. A bucket is known only if all have counters for it.
func (j *job) counterLine(ctx context.Context, t Traffic, g grid) ([]Rate, error) {
	d, isLink := t.linkSide()
	if !isLink || j.tenant != nil { // a tenant's traffic may be only a part of a link's
		return nil, nil
	}
	read := Period{floor(t.From, SampleSeconds), t.To}
	ids, err := j.linksOf(ctx, t, d, read)
	if err != nil || len(ids) == 0 || len(ids) > maxCounted {
		return nil, err
	}
	if split, err := j.splitsTrunk(ctx, t, d, ids); err != nil || split {
		return nil, err
	}
	starts := g.starts()
	amounts, seconds := make([]float64, len(starts)), make([]int64, len(starts))
	var p Period
	var octets, packets, speed float64
	var found bool
	side := [2]string{"in", "out"}[d]
	err = j.run(ctx, fmt.Sprintf(`SELECT toInt64(time) + max(first_second), toInt64(time) + min(last_second), sum(%s_octets / seconds), sum(%[1]s_packets / seconds), sum(if_speed) * 1e6
FROM %s%s AND seconds > 0 GROUP BY time HAVING count() = %s`, side, j.counterRows(read), j.ofInterfaces(ids), j.number(int64(len(ids)))), func() {
		wire := 8 * (octets + schemas.WireOverhead*packets)
		rate := map[Unit]float64{
			Bits: 8 * max(octets-(schemas.EthernetHeader+schemas.EthernetFCS)*packets, 0), FrameBits: 8 * octets, WireBits: wire, Packets: packets,
			InPercent: 100 * wire / speed, OutPercent: 100 * wire / speed,
		}[t.Unit]
		if speed == 0 && t.Unit.interfaceColumn() != "" {
			return
		}
		for i := g.index(p.From); i < len(starts) && starts[i] < p.To; i++ {
			if overlap := min(p.To, g.bucket(i).To, t.To) - max(p.From, starts[i], t.From); overlap > 0 {
				amounts[i], seconds[i], found = amounts[i]+rate*float64(overlap), seconds[i]+overlap, true
			}
		}
	}, &p.From, &p.To, &octets, &packets, &speed)
	if err != nil || !found {
		return nil, err
	}
	j.Tables = listset.Add(j.Tables, schemas.TableInterfaceCounters)
	line := make([]Rate, len(starts))
	for i := range line {
		line[i] = per(amounts[i], seconds[i])
	}
	return line, nil
}

// linksOf lists the interfaces that t's flows name, so that a bundle is not summed with its members.
// If they name none, as for a port that is not sampled, the counters' own names tell.
func (j *job) linksOf(ctx context.Context, t Traffic, d int, read Period) (ids []InterfaceID, err error) {
	var id InterfaceID
	var counted bool
	if err := j.lookUpShared(ctx, "SELECT toBool(count()) FROM (SELECT 1 FROM interface_counters WHERE "+j.during(read)+" LIMIT 1)", func() {}, &counted); err != nil || !counted {
		return nil, err
	}
	list := func(from string) error {
		return j.lookUp(ctx, fmt.Sprintf("SELECT DISTINCT toString(Key1), toString(Key2), Key3 FROM %s WHERE Key3 != 0 LIMIT %d", nested(from), maxCounted+1),
			func() { ids = append(ids, id) }, &id.Site, &id.Exporter, &id.Index)
	}
	named := byLink(t.Period, d)
	named.Filter, named.Count, named.read = t.Filter, All, j.tables(j.now).widen(Period{floor(t.From, minute), ceil(t.To, minute)})
	tables := slices.Clone(j.Tables)
	err = list(j.source(named, 0))
	if j.Tables = tables; err != nil || len(ids) > 0 {
		return ids, err
	}
	hasAll := true
	selects := t.Filter.SQLOver(&j.params, func(c *schemas.Column) string {
		name := strings.Replace(c.Name, linkColumns[d], "if", 1)
		if name == "if" {
			return "if_index"
		}
		hasAll = hasAll && (!strings.HasPrefix(name, "exporter_") || name == "exporter_name")
		return filter.Identifier(name)
	})
	if hasAll {
		err = list("SELECT site AS Key1, exporter AS Key2, if_index AS Key3 FROM interface_counters WHERE " + j.during(read) + " AND " + selects)
	}
	return ids, err
}
