package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/whatif"
	"github.com/weirflow/weir/schemas"
)

// WhatIfQuestion asks where traffic would go after a failure.
type WhatIfQuestion struct {
	Period
	Down        filter.Filter // with none, every single failure is tried
	DropInvalid bool          // routers refuse the RPKI-invalid routes too
	Peak        bool
	Multipath   whatif.Multipath
	Routes      whatif.RouteReader

	Limit int64  // ASes and prefixes for each shift
	By    string // what the rows of the answer's table are: link, as or prefix

	Failures []whatif.Kind
	Load     int64 // in percent of a link's speed

	allWays bool // read every destination, though a failure is named
}

func (q *WhatIfQuestion) namesDown() bool { return len(q.Down.Columns()) > 0 }

// NamesFailure reports whether the question is about one failure, and not about every single one.
func (q *WhatIfQuestion) NamesFailure() bool { return q.namesDown() || q.DropInvalid }

func describesPeer(name string) bool {
	return name == whatif.ColumnNextHop || name == whatif.ColumnPeerAS
}

// CanFail reports whether a column describes something that can be down: a router, a link or a peer.
func CanFail(column string) bool {
	return builtIn.Find(column) != nil && (describesExporter(column) || describesLink(column) || describesPeer(column))
}

// Place is a link, or the place of traffic that is on no known link.
type Place struct {
	Site         string `json:"site"`
	Exporter     string `json:"exporter"`
	ExporterName string `json:"exporter_name"`
	OutIf        uint32 `json:"out_if" doc:"0 if it is no known link."`
	OutIfName    string `json:"out_if_name"`
	Provider     string `json:"out_if_provider"`
	NextHop      string `json:"next_hop" doc:"That of a route whose link is not known."`
	PeerAS       uint32 `json:"dst_peer_as" doc:"The first AS of such a route."`
	Label        string `json:"label" doc:"The place in words."`
	Filter       string `json:"filter" doc:"Selects the link, for down too. Empty if it is no link."`
}

// LinkLoad is a place's traffic before and after a failure.
type LinkLoad struct {
	Place
	Outcome       string  `json:"outcome" enum:"up,overflow,down,unreachable,unknown_link,unknown" doc:"unknown_link has a route whose interface no flow shows. unknown has no route that Weir can see, or is a link whose load depends on the IGP."`
	Before        float64 `json:"before_bps" doc:"What leaves by it, in bits of IP packets."`
	After         Rate    `json:"after_bps" doc:"The same after the failure, or in its worst case."`
	Speed         Rate    `json:"speed_bps"`
	BeforePercent Rate    `json:"before_percent" doc:"Of its speed, on the wire."`
	AfterPercent  Rate    `json:"after_percent"`
	Uncertain     float64 `json:"uncertain_bps" doc:"The part of what it gains that is uncertain."`

	Worst *WorstCase `json:"worst,omitempty" doc:"Only where no failure is named."`

	target int
}

// Part is the traffic of one AS or prefix within a shift.
type Part struct {
	Cell
	Rate float64 `json:"bps"`
}

// Shift is the traffic that moves from a link to one place.
type Shift struct {
	From     Place   `json:"from"`
	To       Place   `json:"to"`
	Rate     float64 `json:"bps"`
	ASes     []Part  `json:"ases" doc:"The largest, by destination."`
	Prefixes []Part  `json:"prefixes"`

	to int
}

// Doubt is the traffic that is uncertain for one cause.
type Doubt struct {
	Cause   string  `json:"cause" enum:"no_routes,best_only,pre_policy,by_as,unexplained,local_pref,interface,igp,multipath,inbound"`
	Because string  `json:"because"`
	Rate    float64 `json:"bps"`
	Share   float64 `json:"share" doc:"Of touched_bps, from 0 to 1."`
}

// WhatIf is each link's load after a failure, or in its worst case.
type WhatIf struct {
	Answer
	RoutesAt  time.Time  `json:"routes_at" doc:"The time whose routes were used."`
	Links     []LinkLoad `json:"links"`
	Shifts    []Shift    `json:"shifts" doc:"Empty where no failure is named."`
	Failures  int        `json:"failures" doc:"How many were tried."`
	Touched   float64    `json:"touched_bps" doc:"What loses its way out, and what arrives by the links that are down. With several failures, their sum."`
	Share     float64    `json:"uncertain_share" doc:"The part of that which is uncertain, from 0 to 1."`
	Uncertain []Doubt    `json:"uncertain" doc:"That part by cause. Traffic with several counts for the first."`

	by    string
	worst bool
}

// WhatIf answers with each link's load after a failure, or with its worst over all single failures.
func (e *Engine) WhatIf(ctx context.Context, q WhatIfQuestion, now time.Time) (*WhatIf, error) {
	j, t := e.beginTraffic(Traffic{Period: q.Period}, now)
	q.Period, q.allWays = t.Period, q.allWays || q.DropInvalid
	network, r, err := j.readNetwork(ctx, q)
	if err != nil {
		return nil, err
	}
	answer := &WhatIf{by: q.By, worst: !q.NamesFailure(), RoutesAt: r.routesAt}
	switch {
	case network == nil:
		j.note("No traffic is known in this range, so there is nothing to move.")
	case answer.worst:
		err = answer.tryAll(ctx, r, network)
	default:
		var f whatif.Failure
		if f, err = r.failure(ctx); err != nil {
			return nil, err
		}
		if err = answer.try(ctx, r, network, f); errors.Is(err, errMoreWays) {
			q.allWays = true
			return e.WhatIf(ctx, q, now)
		}
	}
	answer.Answer = j.Answer
	return answer, err
}

// failure returns what a question takes away.
func (r *networkReader) failure(ctx context.Context) (f whatif.Failure, err error) {
	if r.namesDown() {
		f.Down = r.Down.Holds()
	}
	if !r.DropInvalid {
		return f, nil
	}
	vrps, at, err := r.readVRPs(ctx, r.routesAt)
	if err != nil {
		return f, err
	}
	if vrps.InForce(at) == 0 {
		return f, Invalid("drop_invalid", "no RPKI data is known for that time; give enrich.rpki a server or file, and look at `weir status`")
	}
	// Routers validate only what they learn over eBGP, so our own routes stay.
	f.Gone = func(p netip.Prefix, route *whatif.Route, _ *whatif.Source) bool {
		return route.PathLength > 0 && vrps.RouteState(p, route.OriginAS, route.EndsInSet, at) == schemas.RPKIInvalid
	}
	return f, nil
}

// errMoreWays marks a failure that the routes show to reach further than the flows did.
var errMoreWays = errors.New("more destinations are needed")

// parts sums a shift's traffic by destination.
type parts struct {
	ases     map[uint32]float64
	prefixes map[netip.Prefix]float64
}

func (a *WhatIf) try(ctx context.Context, r *networkReader, n *whatif.Network, f whatif.Failure) error {
	behind := map[whatif.Shift]parts{}
	result := n.Fail(f, func(m whatif.Move) {
		shift := whatif.Shift{From: m.Way.Link, To: m.Target}
		if behind[shift].ases == nil {
			behind[shift] = parts{map[uint32]float64{}, map[netip.Prefix]float64{}}
		}
		p := behind[shift]
		if p.ases[m.Destination.AS] += m.Load.Bits; m.Destination.Addr.IsValid() {
			p.prefixes[m.Destination.Prefix()] += m.Load.Bits
		}
	})
	if result.Incomplete && !r.allWays {
		return errMoreWays
	}
	if r.namesDown() && !result.Matched {
		return Invalid("down", "that names no link, peer or router of this range; leave it out to list the links, and mind the letter case")
	}
	for target := range n.Targets {
		after, known := result.After(target)
		row := newLinkLoad(n, target, after, known, result.Doubt(target))
		if target < len(n.Links) && result.Down[target] {
			row.Outcome = "down"
		}
		if row.Outcome == "down" || r.lists(row) {
			a.Links = append(a.Links, row)
		}
	}
	change := func(l LinkLoad) float64 { return math.Abs(float64(l.After) - l.Before) } // an unknown one sorts last
	sortLinks(a.Links, func(x, y LinkLoad) int { return cmp.Compare(change(y), change(x)) })
	var cells []namedCell
	for shift, load := range result.Shifts {
		s := Shift{place(n, shift.From), place(n, shift.To), load.Bits, largest(behind[shift].ases, r.Limit), largest(behind[shift].prefixes, r.Limit), shift.To}
		for i := range s.ASes {
			cells = append(cells, namedCell{"dst_as", &s.ASes[i].Cell})
		}
		a.Shifts = append(a.Shifts, s)
	}
	slices.SortFunc(a.Shifts, func(x, y Shift) int {
		return cmp.Or(cmp.Compare(y.Rate, x.Rate), cmp.Compare(x.From.Label, y.From.Label), cmp.Compare(x.To.Label, y.To.Label))
	})
	r.name(ctx, cells)
	a.Failures = 1
	a.setDoubts(result.Uncertain)
	return nil
}

// lists reports whether a row has traffic, or is a link that flows of the range name.
func (r *networkReader) lists(l LinkLoad) bool {
	return l.Before > 0 || l.After > 0 || l.OutIf != 0 && r.lastSeen[l.target] >= floor(r.Period.From, hour)
}

// sortLinks puts links before the other places, and each in an order.
func sortLinks(rows []LinkLoad, order func(x, y LinkLoad) int) {
	slices.SortFunc(rows, func(x, y LinkLoad) int {
		return cmp.Or(min(len(y.Filter), 1)-min(len(x.Filter), 1), order(x, y), cmp.Compare(y.Before, x.Before), cmp.Compare(x.Label, y.Label))
	})
}

func place(n *whatif.Network, target int) Place {
	t := n.Targets[target]
	p, e := Place{Label: string(t.Outcome)}, t.Exporter
	if t.Outcome == whatif.Forwarded {
		e = n.Links[target].Exporter
	}
	if e == nil {
		return p
	}
	p.Site, p.Exporter, p.ExporterName = e.Site, e.Labels["exporter"], e.Name
	router := cmp.Or(p.ExporterName, p.Exporter)
	if t.Outcome == whatif.UnknownLink {
		if p.PeerAS = t.NeighbourAS; !t.NextHop.Unmap().IsUnspecified() {
			p.NextHop = address(t.NextHop.String())
		}
		p.Label = router + " to " + neighbourText(p.PeerAS, p.NextHop)
		return p
	}
	l := &n.Links[target]
	p.OutIf, p.OutIfName, p.Provider = l.Index, l.Name, l.Provider
	p.Label, p.Filter = l.Label(), labelsFilter(n.Identify(target))
	return p
}

// neighbourText says where a route leads, by what is known of its first AS and its next hop.
func neighbourText(as uint32, nextHop string) string {
	if as == 0 {
		return cmp.Or(nextHop, "an unknown next hop")
	}
	return strings.TrimSpace(fmt.Sprintf("AS%d %s", as, nextHop))
}

func newLinkLoad(n *whatif.Network, target int, after whatif.Load, known bool, doubt float64) LinkLoad {
	row := LinkLoad{
		Place: place(n, target), Outcome: string(n.Targets[target].Outcome), After: Rate(after.Bits), Uncertain: doubt,
		Speed: unknown, BeforePercent: unknown, AfterPercent: unknown, target: target,
	}
	if target >= len(n.Links) {
		return row
	}
	before, speed := n.Before(target), n.Links[target].Speed
	if row.Before, row.Outcome = before.Bits, "up"; speed > 0 {
		row.Speed, row.BeforePercent, row.AfterPercent = Rate(speed), Rate(100*before.Wire/speed), Rate(100*after.Wire/speed)
	}
	if !known {
		row.After, row.AfterPercent, row.Outcome = unknown, unknown, string(whatif.Unknown)
	} else if row.AfterPercent > 100 {
		row.Outcome = "overflow"
	}
	return row
}

// largest returns the keys with the most traffic.
func largest[K comparable](rates map[K]float64, limit int64) (top []Part) {
	var least float64
	if sorted := slices.Sorted(maps.Values(rates)); len(sorted) > int(limit) {
		least = sorted[len(sorted)-int(limit)]
	}
	for key, rate := range rates {
		if rate >= least {
			top = append(top, Part{Cell{Value: fmt.Sprint(key)}, rate})
		}
	}
	slices.SortFunc(top, func(a, b Part) int { return cmp.Or(cmp.Compare(b.Rate, a.Rate), cmp.Compare(a.Value, b.Value)) })
	return top[:min(len(top), int(limit))]
}

func (a *WhatIf) setDoubts(rates [whatif.Causes]float64) {
	for _, rate := range rates {
		a.Touched += rate
	}
	for cause := whatif.Certain + 1; cause < whatif.Causes; cause++ {
		if rate := rates[cause]; rate > 0 {
			a.Uncertain = append(a.Uncertain, Doubt{cause.String(), cause.Explanation(), rate, rate / a.Touched})
			a.Share = min(1, a.Share+rate/a.Touched)
		}
	}
}
