package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// SampleSeconds is the length of a sample of counters or of health.
const SampleSeconds = 5 * minute

// InterfaceID names an interface. Exporter is its address as ClickHouse writes it.
type InterfaceID struct {
	Site, Exporter string
	Index          uint32
}

// CounterSample is what an interface counted in the five minutes from Time, in octets
// of Ethernet frames. The counts are of Seconds of that time, and the rest is unknown.
type CounterSample struct {
	Time, Seconds       int64
	InOctets, OutOctets uint64
}

// CounterSamples calls each for those of some interfaces that have counters in a period,
// with their samples in order. They are valid during the call. No ids means all interfaces.
func (e *Engine) CounterSamples(ctx context.Context, p Period, ids []InterfaceID, now time.Time, each func(InterfaceID, []CounterSample)) error {
	j := e.begin(p, now)
	var id InterfaceID
	var times []uint32
	var seconds []uint16
	var in, out []uint64
	var samples []CounterSample
	return j.lookUp(ctx, "SELECT Site, Exporter, if_index, Rows.1, Rows.2, Rows.3, Rows.4 FROM "+nested(
		"SELECT toString(site) AS Site, toString(exporter) AS Exporter, if_index, arraySort(groupArray((toUnixTimestamp(time), seconds, in_octets, out_octets))) AS Rows\n"+
			"FROM "+j.counterRows(p)+j.ofInterfaces(ids)+" GROUP BY site, exporter, if_index"), func() {
		samples = samples[:0]
		for i, at := range times {
			if n := len(samples); n > 0 && samples[n-1].Time == int64(at) { // on two shards; the fuller comes later
				samples = samples[:n-1]
			}
			samples = append(samples, CounterSample{int64(at), int64(seconds[i]), in[i], out[i]})
		}
		each(id, samples)
	}, &id.Site, &id.Exporter, &id.Index, &times, &seconds, &in, &out)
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

// Coverage returns the parts of a period in which each exporter's traffic is known,
// in order, by its address as ClickHouse writes it.
func (e *Engine) Coverage(ctx context.Context, p Period, now time.Time) (map[string][]Period, error) {
	c, err := e.begin(p, now).coverSamples(ctx, p)
	all := map[string][]Period{}
	for exporter := range c {
		all[exporter] = c.of([]string{exporter}, p)
	}
	return all, err
}

// coverSamples is cover for 5-minute samples. It adds those in which an exporter was idle:
// it sent only templates or counters, lost nothing, was heard in the samples on both sides,
// and counted no more packets than sampling can miss. Flows alone tell the rest, so it
// serves history that has no health too.
func (j *job) coverSamples(ctx context.Context, p Period) (coverage, error) {
	flows, err := j.cover(ctx, p, SampleSeconds)
	if err != nil {
		return nil, err
	}
	var exporter string
	var times []uint32
	var rate uint32
	idle, rates := map[string][]uint32{}, map[string]uint32{}
	read := Period{max(floor(p.From, SampleSeconds)-SampleSeconds, j.tables(j.now).oldest(), 0), p.To + SampleSeconds}
	err = j.lookUp(ctx, fmt.Sprintf(`SELECT toString(exporter), arrayFilter((t, idle, before, after) -> idle AND t - before = %d AND after - t = %[1]d,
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
		heard := slices.Clone(c[exporter])
		for _, at := range times {
			heard = append(heard, Period{int64(at), int64(at) + SampleSeconds})
		}
		c[exporter] = merged(heard)
	}
	return c, err
}

// controlPackets is the packets a second that a port may count for the router itself, in no flow.
const controlPackets = 100

// SamplingRates returns each exporter's highest sampling rate in a period, by its address as
// ClickHouse writes it. History from before exporter_health has none.
func (e *Engine) SamplingRates(ctx context.Context, p Period, now time.Time) (map[string]uint32, error) {
	j, rates := e.begin(p, now), map[string]uint32{}
	var exporter string
	var rate uint32
	err := j.lookUp(ctx, "SELECT toString(exporter), max(sampling_rate) FROM exporter_health WHERE "+j.during(Period{floor(p.From, SampleSeconds), p.To})+
		" AND flows > 0 GROUP BY exporter", func() { rates[exporter] = rate }, &exporter, &rate)
	return rates, err
}
