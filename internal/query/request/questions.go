package request

import (
	"fmt"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/timeparse"
)

// Units lists the values of a query.Unit.
var Units = []string{"bits", "frame_bits", "wire_bits", "packets", "flows", "in_percent", "out_percent"}

// Counts lists the values of a query.Count.
var Counts = []string{"auto", "entering", "leaving", "in", "out", "all"}

// Ranks lists the values of a query.Rank.
var Ranks = []string{"avg", "max", "last", "p95"}

func limit(fallback, most int64) Parameter {
	return Parameter{Name: "limit", Doc: "How many rows to list.", Default: fmt.Sprint(fallback), Max: most}
}

var (
	from = Parameter{Name: "from", Doc: "The start of the range, " + timeparse.Help + ".", Default: "-1h"}
	to   = Parameter{Name: "to", Doc: "The end of the range, which is excluded.", Default: "now"}
	// Zone is taken by every question.
	Zone = Parameter{Name: "tz", Doc: "An IANA time zone, such as Europe/Berlin, in place of UTC. Buckets, comparisons and times that name no offset follow it."}
	// Filter selects flows.
	Filter = Parameter{Name: "filter", Doc: "A filter that selects the flows to count."}
	// Address is the subject of a question about routes.
	Address = Parameter{Name: "address", Doc: "An address. A prefix stands for its first address.", Required: true}

	selecting = []Parameter{
		from, to, Filter,
		{Name: "count", Doc: "Count traffic where it enters or leaves the network, at each router as it comes in or goes out, or in every record. " +
			"With auto, a link or an exporter answers a question about itself, and all else counts where it enters.", Default: "auto", Choices: Counts},
		{Name: "by", Doc: fmt.Sprintf("Up to %d columns, separated by commas. An address takes a prefix length, as in src_addr/24 or src_addr/24/48, "+
			"and dst_as_path a position, as in dst_as_path[2].", maxGroupColumns)},
	}
	measuring = []Parameter{
		{Name: "unit", Doc: "What to measure per second: bits of IP packets, of Ethernet frames or on the wire, packets or flows. A share of interface speed is of the wire rate.", Default: "bits", Choices: Units},
		{Name: "spread", Doc: "Spread each flow over its duration. Otherwise it counts when it was received, which needs single flows.", Default: "true", Boolean: true},
		{Name: "raw", Doc: "Read single flows even where a rollup would do.", Boolean: true},
		limit(10, 50),
	}
	ranking = []Parameter{
		{Name: "rank", Doc: "Choose and order the groups by their average, or by the maximum, the latest or the 95th percentile of their buckets.", Default: "avg", Choices: Ranks},
		{Name: "step", Doc: "The length of a bucket, such as 5m, 1d, 1w or 1mo. By default it suits the range."},
	}
)

// The parameters of each question.
var (
	Series = slices.Concat(selecting, measuring, ranking, []Parameter{
		{Name: "both", Doc: "Add the reverse direction.", Boolean: true},
		{Name: "compare", Doc: "Add an earlier period.", Choices: []string{"previous", "day", "week", "month", "year"}},
		{Name: "round", Doc: "Start a range of ten minutes or more on a whole minute, which spares reading single flows. It does nothing with compare=previous.", Boolean: true},
		{Name: "rows", Doc: "What CSV has a row for: each group's buckets, or each group with its statistics.", Default: "buckets", Choices: []string{"buckets", "groups"}},
	})
	Top     = slices.Concat(selecting, measuring, ranking)
	Changes = []Parameter{Address, from, to}
	Moved   = []Parameter{
		from, to, Filter, limit(20, 200),
		{Name: "before_from", Doc: "The start of the earlier period. By default that is as long as the range."},
		{Name: "before_to", Doc: "The end of the earlier period. With neither given, it ends where the range starts."},
		{Name: "by", Doc: "Whether a destination is a prefix or an AS.", Default: "prefix", Choices: []string{"prefix", "as"}},
	}
	Peering = []Parameter{
		from, to, Filter, limit(20, 1000),
		{Name: "links", Doc: "The interfaces whose connectivity is transit, or all at the edge.", Default: "transit", Choices: []string{"transit", "all"}},
		{Name: "round", Doc: "Start a range of ten minutes or more on a whole minute, as for a series.", Boolean: true},
	}
)

// Selection reads the parameters in selecting.
func (r *Request) Selection() query.Traffic {
	return query.Traffic{Period: r.Period("from", "to"), Filter: r.filter(), Count: query.Count(r.Text("count")), By: r.groupColumns()}
}

// Traffic reads the parameters in selecting and measuring.
func (r *Request) Traffic() query.Traffic {
	t := r.Selection()
	t.Unit, t.AtReceipt, t.Raw = query.Unit(r.Text("unit")), !r.Boolean("spread"), r.Boolean("raw")
	return t
}

// Top reads the parameters in Top.
func (r *Request) Top() query.TopQuestion {
	q := query.TopQuestion{Traffic: r.Traffic(), Buckets: r.buckets(), Limit: r.Integer("limit", 1)}
	q.Rank = query.Rank(r.Text("rank"))
	return q
}

// Series reads the parameters in Series.
func (r *Request) Series() query.SeriesQuestion {
	top := r.Top()
	return query.SeriesQuestion{
		Traffic: top.Traffic, Buckets: top.Buckets, Limit: top.Limit, Both: r.Boolean("both"), Compare: r.Text("compare"),
		Statistics: r.Text("rows") == "groups", Round: r.Boolean("round"),
	}
}

// Peering reads the parameters in Peering.
func (r *Request) Peering() query.PeeringQuestion {
	return query.PeeringQuestion{Period: r.Period("from", "to"), Filter: r.filter(), AllLinks: r.Text("links") == "all", Limit: r.Integer("limit", 1), Round: r.Boolean("round")}
}

// Moved reads the parameters in Moved.
func (r *Request) Moved() query.MovedQuestion {
	q := query.MovedQuestion{After: r.Period("from", "to"), Filter: r.filter(), ByAS: r.Text("by") == "as", Limit: r.Integer("limit", 1)}
	length := q.After.To - q.After.From
	ending := func(to int64) query.Period { return query.Period{From: max(0, to-length), To: to} }
	switch start, end := r.Text("before_from") != "", r.Text("before_to") != ""; {
	case start && end:
		q.Before = r.Period("before_from", "before_to")
	case start:
		q.Before.From = r.bound("before_from")
		q.Before.To = min(q.Before.From+length, q.After.From)
	case end:
		q.Before = ending(r.bound("before_to"))
	default:
		q.Before = ending(q.After.From)
	}
	if q.Before.From >= q.Before.To || q.Before.To > q.After.From {
		r.Fail("before_from", "the earlier period must lie before the later one, which starts at %s UTC", time.Unix(q.After.From, 0).UTC().Format(time.DateTime))
	}
	return q
}
