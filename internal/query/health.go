package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/schemas"
)

// HealthSample is what came from an exporter in five minutes.
type HealthSample struct {
	Time           time.Time `json:"time"`
	Site           string    `json:"site"`
	Exporter       string    `json:"exporter"`
	State          string    `json:"state" enum:"seen,silent"`
	Protocol       string    `json:"protocol"`
	Datagrams      uint64    `json:"datagrams"`
	Flows          uint64    `json:"flows"`
	Missed         uint64    `json:"missed" doc:"Sequence numbers that never arrived."`
	DroppedSamples uint64    `json:"dropped_samples" doc:"By an sFlow agent."`
	Dropped        uint64    `json:"dropped" doc:"Datagrams, data sets and records that Weir could not decode or set aside."`
	Rejected       uint64    `json:"rejected" doc:"Flows that classifiers rejected."`
	Resampled      uint64    `json:"resampled" doc:"Flows that a rate limit left out. Those that it kept stand for them."`
	SamplingRate   uint32    `json:"sampling_rate" doc:"Of the latest flow."`
	SamplingSource string    `json:"sampling_source"`

	forgotten                bool
	rejectedBytes, threshold uint64
}

// health reads each exporter's stored samples, in order. The keys have no Index.
func (j *job) health(ctx context.Context, p Period) (map[InterfaceID][]HealthSample, error) {
	all := map[InterfaceID][]HealthSample{}
	var id InterfaceID
	var h HealthSample
	j.Tables = listset.Add(j.Tables, schemas.TableExporterHealth)
	err := j.run(ctx, `WITH (flows > 0, last_seen) AS Latest
SELECT toString(site), toString(exporter), time, toString(argMax(flow_type, Latest)), sum(datagrams), sum(flows), toUInt64(greatest(sum(missed), 0)),
  sum(dropped_samples), sum(dropped), argMax(sampling_rate, Latest), toString(argMax(sampling_source, Latest)), toBool(argMax(forgotten, last_seen)),
  sum(rejected), sum(rejected_bytes), sum(resampled), max(resampling_threshold)
FROM exporter_health FINAL WHERE `+j.during(p)+" GROUP BY site, exporter, time ORDER BY time", func() {
		h.Site, h.Exporter, h.State = id.Site, address(id.Exporter), "seen"
		all[id] = append(all[id], h)
	}, &id.Site, &id.Exporter, &h.Time, &h.Protocol, &h.Datagrams, &h.Flows, &h.Missed, &h.DroppedSamples, &h.Dropped, &h.SamplingRate, &h.SamplingSource, &h.forgotten,
		&h.Rejected, &h.rejectedBytes, &h.Resampled, &h.threshold)
	return all, err
}

// HealthQuestion asks what came from exporters in each five minutes.
type HealthQuestion struct {
	Period
	Exporter string // an address or a name; empty is all
}

// ExporterHealth is each exporter's samples, from its first until it was forgotten.
type ExporterHealth struct {
	Answer
	Samples []HealthSample `json:"samples"`
}

// ExporterHealth answers with stored samples, and a silent one for each whole five minutes that has none.
func (e *Engine) ExporterHealth(ctx context.Context, q HealthQuestion, now time.Time) (*ExporterHealth, error) {
	p := Period{floor(max(q.From, e.Oldest(schemas.TableExporterHealth, now).Unix()), SampleSeconds), q.To}
	j := e.begin(p, now)
	if p.seconds() > 32*day {
		return nil, Invalid("from", "the range may be a month at most; read longer ones from the table exporter_health")
	}
	isWanted, err := j.exporterMatcher(ctx, q.Exporter, p)
	if err != nil {
		return nil, err
	}
	stored, err := j.health(ctx, p)
	if err != nil {
		return nil, err
	}
	expected := map[InterfaceID]bool{} // at the start
	var id InterfaceID
	err = j.run(ctx, "SELECT toString(site), toString(exporter) FROM exporter_health WHERE "+j.during(Period{0, p.From})+
		" AND NOT imported GROUP BY site, exporter HAVING max(flows) > 0 AND NOT argMax(forgotten, last_seen)",
		func() {
			if expected[id] = true; stored[id] == nil {
				stored[id] = []HealthSample{}
			}
		}, &id.Site, &id.Exporter)
	answer := &ExporterHealth{}
	for _, id := range slices.SortedFunc(maps.Keys(stored), compareIDs) {
		samples, due := stored[id], expected[id]
		for at := p.From; at < p.To && isWanted(id); at += SampleSeconds {
			if len(samples) > 0 && samples[0].Time.Unix() == at {
				if due = !samples[0].forgotten; samples[0].Datagrams > 0 {
					answer.Samples = append(answer.Samples, samples[0])
				}
				samples = samples[1:]
			} else if due && at+SampleSeconds <= j.now {
				answer.Samples = append(answer.Samples, HealthSample{Time: unix(at), Site: id.Site, Exporter: address(id.Exporter), State: "silent"})
			}
		}
		if len(answer.Samples) > maxResultRows {
			return nil, Invalid("from", "that makes more than %d rows; shorten the range, or name an exporter", maxResultRows)
		}
	}
	if len(answer.Samples) == 0 {
		j.note("No exporter's health is stored for this range.")
	}
	answer.Answer = j.Answer
	return answer, err
}

// exporterMatcher returns a test for the exporters that a user's text selects: all, or those with an
// address or a name. Health has no names, so they come from flows and counters. Those of the
// week before the period count too, so that an exporter is still found while it is silent.
func (j *job) exporterMatcher(ctx context.Context, text string, p Period) (func(InterfaceID) bool, error) {
	if text == "" || address(text) != "" {
		return func(id InterfaceID) bool { return namesExporter(text, id.Exporter, "") }, nil
	}
	var sources []string
	for _, table := range []string{"flows_1h", schemas.TableInterfaceCounters} {
		sources = append(sources, fmt.Sprintf("SELECT DISTINCT toString(site), toString(exporter) FROM %s WHERE %s AND lowerUTF8(exporter_name) = lowerUTF8(%s)",
			table, j.during(Period{max(floor(p.From, hour)-lookBack, 0), p.To}), j.params.Add("String", text)))
	}
	named := map[InterfaceID]bool{}
	var id InterfaceID
	err := j.lookUp(ctx, union(sources), func() { named[id] = true }, &id.Site, &id.Exporter)
	if err == nil && len(named) == 0 {
		err = Invalid("exporter", "no exporter is named %.60q in this range or the week before; check the name, or give its address", text)
	}
	return func(id InterfaceID) bool { return named[id] }, err
}

// Table returns the answer as rows.
func (list *ExporterHealth) Table() *Table {
	t := &Table{Notes: list.Notes, Columns: strings.Fields("time exporter state datagrams flows missed dropped_samples dropped sampling_rate sampling_source protocol site rejected resampled")}
	for _, h := range list.Samples {
		figures := []any{h.Missed, h.DroppedSamples, h.Dropped, h.SamplingRate}
		if h.Datagrams == 0 { // what it lost meanwhile shows when it is heard again
			figures = make([]any, len(figures))
		}
		t.add(slices.Concat([]any{h.Time, h.Exporter, h.State, h.Datagrams, h.Flows}, figures, []any{h.SamplingSource, h.Protocol, h.Site, h.Rejected, h.Resampled})...)
	}
	return t
}
