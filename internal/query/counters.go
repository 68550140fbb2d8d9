package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// SampleSeconds is the length of a sample of counters or of health.
const SampleSeconds = 5 * minute

// InterfaceID names an interface. Exporter is its address as ClickHouse writes it.
type InterfaceID struct {
	Site, Exporter string
	Index          uint32
}

// counterRows is what follows FROM to read one row for each interface and sample of a period. It ends in a condition.
func (j *job) counterRows(p Period) string {
	return "interface_counters FINAL WHERE " + j.during(p)
}

// ofInterfaces is a condition, after an AND, that a row of counters is of one of some interfaces.
func (j *job) ofInterfaces(ids []InterfaceID) string {
	if len(ids) == 0 {
		return ""
	}
	var sites, exporters, indexes []string
	for _, id := range ids {
		sites, exporters, indexes = append(sites, id.Site), append(exporters, id.Exporter), append(indexes, fmt.Sprint(id.Index))
	}
	return fmt.Sprintf(" AND (site, exporter, if_index) IN (SELECT Id.1, toIPv6(Id.2), Id.3 FROM (SELECT arrayJoin(arrayZip(%s, %s, %s)) AS Id))",
		j.params.List("String", sites), j.params.List("String", exporters), j.params.List("UInt32", indexes))
}

// withIdle adds to the coverage of flows the samples in which an exporter was idle:
// it sent only templates or counters, lost nothing, was heard in the samples on both sides,
// and counted no more packets than sampling can miss. Flows alone tell the rest, so it
// serves history that has no health too.
func (j *job) withIdle(ctx context.Context, p Period, flows coverage) (coverage, error) {
	var exporter string
	var times []uint32
	var rate uint32
	idle, rates := map[string][]uint32{}, map[string]uint32{}
	read := Period{max(floor(p.From, SampleSeconds)-SampleSeconds, j.tables(j.now).oldest(), 0), p.To + SampleSeconds}
	err := j.lookUp(ctx, fmt.Sprintf(`SELECT toString(exporter), arrayFilter((t, idle, before, after) -> idle AND t - before = %d AND after - t = %[1]d,
  Rows.1, Rows.2, arrayShiftRight(Rows.1, 1), arrayShiftLeft(Rows.1, 1)) AS Times, Rate
FROM (SELECT exporter, arraySort(groupArray((Time, Idle))) AS Rows, max(Highest) AS Rate FROM (
  SELECT exporter, toUnixTimestamp(time) AS Time, max(flows) = 0 AND max(missed) <= 0 AND max(dropped + held) = 0 AS Idle, max(sampling_rate) AS Highest
  FROM exporter_health WHERE %s AND datagrams > 0 GROUP BY exporter, time
) GROUP BY exporter) WHERE notEmpty(Times)`, SampleSeconds, j.during(read)), func() { idle[exporter], rates[exporter] = times, rate }, &exporter, &times, &rate)
	if err != nil || len(idle) == 0 {
		return flows, err
	}
	var packets []uint64
	err = j.lookUp(ctx, fmt.Sprintf(`SELECT toString(exporter), groupArray(Time), groupArray(Packets) FROM (
  SELECT exporter, toUnixTimestamp(time) AS Time, max(in_packets) AS Packets FROM interface_counters
  WHERE %s AND exporter IN (SELECT toIPv6(arrayJoin(%s))) GROUP BY exporter, time
) GROUP BY exporter`, j.during(read), j.params.List("String", slices.Sorted(maps.Keys(idle)))), func() {
		busy := map[uint32]bool{}
		for i, at := range times {
			busy[at] = packets[i] > 20*uint64(rates[exporter])+controlPackets*SampleSeconds
		}
		idle[exporter] = slices.DeleteFunc(idle[exporter], func(at uint32) bool { return busy[at] })
	}, &exporter, &times, &packets)
	c := maps.Clone(flows)
	for exporter, times := range idle {
		c[exporter] = merged(slices.Concat(c[exporter], samplesAt(times)))
	}
	return c, err
}

// samplesAt returns the time of the samples that start at some times, which are in order.
func samplesAt(times []uint32) (ps periods) {
	for _, at := range times {
		if last := len(ps) - 1; last >= 0 && ps[last].To == int64(at) {
			ps[last].To += SampleSeconds
		} else {
			ps = append(ps, Period{int64(at), int64(at) + SampleSeconds})
		}
	}
	return ps
}

// controlPackets is the packets a second that a port may count for the router itself, in no flow.
const controlPackets = 100
