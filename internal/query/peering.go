package query

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
)

// PeeringQuestion asks which ASes the traffic on transit links passes through.
type PeeringQuestion struct {
	Period
	Filter   filter.Filter
	AllLinks bool // every link at the edge counts as transit
	Limit    int64
	Round    bool // as for a series
}

// Candidate is an AS, with the transit traffic that a link to it could take.
type Candidate struct {
	AS        Cell    `json:"as"`
	Total     float64 `json:"total" doc:"Sent plus received, in bit/s."`
	Sent      float64 `json:"sent" doc:"Sent with the AS anywhere in its path."`
	EndsThere float64 `json:"ends_there" doc:"The part of that whose path ends at the AS."`
	Received  float64 `json:"received" doc:"Received with the AS as its source."`
	Relation  string  `json:"relation" enum:",provider,neighbour" doc:"provider if it is first in a path over a transit link, neighbour if over another link, or else empty."`
}

// Peering is the ASes with the most transit traffic.
type Peering struct {
	Answer
	Total      Rate        `json:"total" doc:"All traffic on the links, both ways, in bit/s. Null if the range has no data."`
	Candidates []Candidate `json:"candidates"`
}

// peeringSQL adds every flow to AS -1 too, for the total. An AS that is
// prepended counts once, and a flow with no path counts for its destination's AS.
const peeringSQL = `SELECT ASN, sum(Outward + Inward) / Seconds AS Total, sum(Outward) / Seconds, sum(Ends) / Seconds, sum(Inward) / Seconds, %[1]s AS Seconds
FROM (
  SELECT toInt64(arrayJoin(arrayPushFront(arrayDistinct(Path), -1))) AS ASN, Bits * Counted AS Outward, Outward * (ASN = Path[-1]) AS Ends, toUInt64(0) AS Inward
  FROM (
    SELECT Key1, if(empty(Key1), [Key2], Key1) AS Path, Key3 = 'transit' AS Transit, %[2]s AS Counted, sum(Amount) * 8 AS Bits
    FROM %[3]s
    GROUP BY ALL
  )
  UNION ALL
  SELECT toInt64(arrayJoin([-1, Key1])) AS ASN, 0 AS Outward, 0 AS Ends, Bits AS Inward
  FROM (
    SELECT Key1, Key2 = 'transit' AS Transit, sum(Amount) * 8 AS Bits
    FROM %[4]s
    WHERE %[2]s GROUP BY ALL
  )
)
GROUP BY ASN HAVING ASN != 0 AND Total > 0
ORDER BY ASN != -1, Total DESC, ASN LIMIT %[5]s`

// Peering answers with ASes ranked by the transit traffic that passes through them.
func (e *Engine) Peering(ctx context.Context, q PeeringQuestion, now time.Time) (*Peering, error) {
	if q.Round {
		q.Period = q.rounded()
	}
	by := columns("dst_as_path", "dst_as", "out_if_connectivity", "src_as", "in_if_connectivity")
	j, sent := e.beginTraffic(Traffic{Period: q.Period, Filter: q.Filter, Count: Leaving, By: by[:3], Unit: Bits}, now)
	received, counted := sent, "Transit"
	received.Count, received.By = Entering, by[3:]
	sent, err := j.prepare(ctx, sent, 0)
	if err != nil {
		return nil, err
	}
	if received, err = j.prepare(ctx, received, 0); err != nil {
		return nil, err
	}
	// Each direction is counted at the edge that it crosses, so either may lack a sampler.
	for _, t := range []Traffic{sent, received} {
		if _, err := j.inspect(ctx, t, t.coverage.exporters(), false); err != nil {
			return nil, err
		}
	}
	if q.AllLinks {
		counted = "1"
	}
	source := func(t Traffic) string { return indent(indent(nested(j.source(t, 0))))[4:] }
	sql := fmt.Sprintf(peeringSQL, j.number(max(sent.knownSeconds(), 1)), counted, source(sent), source(received), j.number(q.Limit+1))

	p := &Peering{Total: per(0, sent.knownSeconds())}
	var c Candidate
	var asn int64
	err = j.run(ctx, sql, func() {
		if c.AS.Value = fmt.Sprint(asn); asn < 0 {
			p.Total = Rate(c.Total)
		} else {
			p.Candidates = append(p.Candidates, c)
		}
	}, &asn, &c.Total, &c.Sent, &c.EndsThere, &c.Received)
	if err == nil {
		err = j.markRelations(ctx, p.Candidates, sent)
	}
	if err != nil {
		return nil, err
	}
	var cells []namedCell
	for i := range p.Candidates {
		cells = append(cells, namedCell{"dst_as", &p.Candidates[i].AS})
	}
	j.name(ctx, cells)
	p.Answer = j.Answer
	return p, nil
}

// markRelations marks the ASes that are first in a path. Who is a provider does
// not depend on a question's filter, so it reads all traffic.
func (j *job) markRelations(ctx context.Context, candidates []Candidate, sent Traffic) error {
	sent.Filter, sent.By = filter.Filter{}, columns("dst_as_path", "out_if_connectivity")
	sent.read = Period{floor(sent.read.From, minute), ceil(sent.read.To, minute)} // which spares the single flows
	source := j.source(sent, 0)
	relations := map[string]string{}
	var asn, relation string
	err := j.lookUp(ctx, "SELECT toString(Key1[1]) AS ASN, if(max(Key2 = 'transit'), 'provider', 'neighbour') FROM "+nested(source)+" WHERE Amount > 0 GROUP BY ASN",
		func() { relations[asn] = relation }, &asn, &relation)
	for i := range candidates {
		candidates[i].Relation = relations[candidates[i].AS.Value]
	}
	return err
}

// Table returns the answer as rows.
func (p *Peering) Table() *Table {
	t := &Table{Columns: strings.Fields("as name relation total_bps sent_bps ends_there_bps received_bps"), Notes: p.Notes}
	for _, c := range p.Candidates {
		t.add(c.AS.Value, c.AS.Name, c.Relation, bitRate(c.Total), bitRate(c.Sent), bitRate(c.EndsThere), bitRate(c.Received))
	}
	return t
}
