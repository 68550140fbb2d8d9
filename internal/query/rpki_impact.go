package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
)

// ImpactQuestion asks what dropping RPKI-invalid routes would do to a period's traffic.
type ImpactQuestion struct {
	Period
	Filter                     filter.Filter
	ByCustomer, ByAS, ByPrefix bool
	Limit                      int64
}

// Impact is traffic that depends on invalid routes, in bit/s.
type Impact struct {
	Moved      float64 `json:"moved_bps" doc:"To destinations that another route covers."`
	Lost       float64 `json:"lost_bps" doc:"To destinations that no other route covers."`
	Unanswered float64 `json:"unanswered_bps" doc:"From sources that no other route covers, and to which no reply could go."`
}

// ImpactRow is the impact on one group. What the groups do not go by is empty.
type ImpactRow struct {
	Customer string `json:"customer" doc:"At either end of the traffic. Empty if there is none."`
	AS       Cell   `json:"as" doc:"The origin of the invalid route."`
	Prefix   string `json:"prefix" doc:"Of the invalid route."`
	Impact
}

// StateRate is the traffic whose destinations have one RPKI state.
type StateRate struct {
	State string  `json:"state" enum:",valid,not_found,invalid,invalid_covered"`
	BPS   float64 `json:"bps"`
}

// RPKIImpact is the groups that would lose the most, and then those with the most to move.
type RPKIImpact struct {
	Answer
	Total   *Impact     `json:"total,omitempty" doc:"Absent if it is unknown."`
	States  []StateRate `json:"states" doc:"All traffic. The empty state has no route, or no RPKI data."`
	Rows    []ImpactRow `json:"rows"`
	Unknown string      `json:"unknown,omitempty" doc:"Why the impact is unknown, if it is."`
}

// impactSQL has a flow once for each end that counts. Routers validate only what
// they learn over eBGP, so our own routes would stay.
const impactSQL = `SELECT Customer, ASN, Prefix, sumIf(Rate, State = 'invalid_covered') AS Moved, sumIf(Rate, State = 'invalid' AND NOT IsSource) AS Lost,
  sumIf(Rate, IsSource) AS Unanswered, sum(Moved) OVER (), sum(Lost) OVER (), sum(Unanswered) OVER ()
FROM (
  SELECT arrayJoin([0, 1]) AS IsSource, if(IsSource, toString({src_rpki}), toString({dst_rpki})) AS State, Amount * 8 / <seconds> AS Rate,
    CAST(<customer> AS String) AS Customer, CAST(<as> AS String) AS ASN, CAST(<prefix> AS String) AS Prefix
  FROM <source>
  WHERE ({src_rpki} = 'invalid' OR {dst_rpki} IN ('invalid', 'invalid_covered')) AND Amount > 0
    AND if(IsSource, State = 'invalid' AND {src_as} NOT IN <own>, startsWith(State, 'invalid') AND {dst_peer_as} != 0)
)
GROUP BY Customer, ASN, Prefix
ORDER BY Lost + Unanswered DESC, Moved DESC, Customer, ASN, Prefix LIMIT <limit>`

// customerSQL names the customer at the far end from the invalid route, or else at its own.
func customerSQL() string {
	end := func(side, end string) string {
		port := sqlOfPort(side)
		return fmt.Sprintf("multiIf(%s, %s, {%[3]s_net_tenant} != '', toString({%[3]s_net_tenant}), lower({%[3]s_net_role}) = 'customer', toString({%[3]s_net_name}), '')",
			port.isCustomer, port.name, end)
	}
	return fmt.Sprintf("if((%s AS Sender) = '' OR (%s AS Receiver) != '' AND IsSource, Receiver, Sender)", end("in", "src"), end("out", "dst"))
}

// RPKIImpact answers with the traffic that dropping invalid routes would move or lose.
func (e *Engine) RPKIImpact(ctx context.Context, q ImpactQuestion, now time.Time) (*RPKIImpact, error) {
	j, t := e.beginTraffic(Traffic{Period: q.Period, Filter: q.Filter, Count: Entering, By: columns("dst_rpki"), Unit: Bits, Raw: q.ByPrefix}, now)
	t, err := j.prepare(ctx, t, 0)
	if err != nil {
		return nil, err
	}
	if _, err := j.inspect(ctx, t, t.coverage.exporters(), false); err != nil {
		return nil, err
	}
	t.rule.Forwarded = !t.names("forwarding_status") // what is dropped already cannot be lost
	impact := &RPKIImpact{}
	if err = j.sumStates(ctx, t, impact); err == nil && impact.Unknown == "" {
		err = j.groupImpact(ctx, q, t, impact)
	}
	impact.Answer = j.Answer
	return impact, err
}

func (j *job) sumStates(ctx context.Context, t Traffic, impact *RPKIImpact) error {
	t.By = columns("dst_rpki", "src_rpki", "route_source", "dst_peer_as")
	var s StateRate
	var all, stated, routed, own, ofSource, ofRouter, ofOurs float64
	err := j.run(ctx, fmt.Sprintf("SELECT toString(Key1), sum(Amount) * 8 / Seconds, sumIf(Amount, Key2 != '') * 8 / Seconds, sumIf(Amount, Key3 IN ('router', 'other_router')) * 8 / Seconds,\n"+
		"  sumIf(Amount, Key4 = 0) * 8 / Seconds\nFROM (SELECT *, %s AS Seconds FROM %s)\nGROUP BY Key1, Seconds HAVING sum(Amount) > 0 ORDER BY Key1", j.number(max(t.knownSeconds(), 1)), nested(j.source(t, 0))), func() {
		if impact.States, all = append(impact.States, s), all+s.BPS; s.State == "" {
			stated, routed = stated+ofSource, ofRouter
		} else if stated += s.BPS; strings.HasPrefix(s.State, "invalid") {
			own += ofOurs
		}
	}, &s.State, &s.BPS, &ofSource, &ofRouter, &ofOurs)
	switch {
	case all == 0:
		impact.Unknown = "No traffic is known in this range, so the impact is unknown."
	case stated == 0:
		impact.Unknown = "No flow in this range has an RPKI state, so the impact is unknown. Flows need a route, and enrich.rpki needs a server or file."
	case routed > all/1000:
		j.note("%.1f%% of the traffic has a route but no RPKI state, as when no data was in force. The figures leave it out.", 100*routed/all)
	}
	if own > 0 {
		j.note("%s goes to invalid routes of our own, which routers do not validate. The figures leave it out.", bitRate(own).Text)
	}
	return err
}

func (j *job) groupImpact(ctx context.Context, q ImpactQuestion, t Traffic, impact *RPKIImpact) error {
	n := &neighbours{}
	if _, _, err := j.readPeers(ctx, n); err != nil {
		return err
	}
	key := func(wanted bool, sql string) string { return map[bool]string{true: sql, false: "''"}[wanted] }
	sql, names := onSource(strings.NewReplacer(
		"<customer>", key(q.ByCustomer, customerSQL()), "<as>", key(q.ByAS, "if(IsSource, {src_as}, {dst_as})"), "<prefix>", key(q.ByPrefix, "if(IsSource, {src_prefix}, {dst_prefix})"),
		"<seconds>", j.number(max(t.knownSeconds(), 1)), "<own>", j.asList(n.ownASes), "<limit>", j.number(q.Limit+1),
	).Replace(impactSQL))
	t.By, impact.Total = columns(names...), &Impact{}
	var r ImpactRow
	err := j.run(ctx, strings.Replace(sql, "<source>", indent(nested(j.source(t, 0)))[2:], 1), func() { impact.Rows = append(impact.Rows, r) },
		&r.Customer, &r.AS.Value, &r.Prefix, &r.Moved, &r.Lost, &r.Unanswered, &impact.Total.Moved, &impact.Total.Lost, &impact.Total.Unanswered)
	impact.Rows = cutToLimit(j, impact.Rows, q.Limit)
	var cells []namedCell
	for i := range impact.Rows {
		cells = append(cells, namedCell{"dst_as", &impact.Rows[i].AS})
	}
	j.name(ctx, cells)
	return err
}

// Table returns the answer as rows.
func (impact *RPKIImpact) Table() *Table {
	t := &Table{Columns: strings.Fields("customer as name prefix lost_bps moved_bps unanswered_bps"), Notes: slices.Clip(impact.Notes)}
	if all := impact.Total; all == nil {
		t.Notes = append(t.Notes, impact.Unknown)
	} else {
		t.Notes = append(t.Notes, fmt.Sprintf("In all, dropping invalid routes would lose %s, move %s, and leave %s unanswered.",
			bitRate(all.Lost).Text, bitRate(all.Moved).Text, bitRate(all.Unanswered).Text))
		if all.Moved > 0 {
			t.Notes = append(t.Notes, "`weir whatif --drop-invalid` shows the links that it would move to.")
		}
	}
	for _, r := range impact.Rows {
		t.add(r.Customer, r.AS.Value, r.AS.Name, r.Prefix, bitRate(r.Lost), bitRate(r.Moved), bitRate(r.Unanswered))
	}
	return t
}
