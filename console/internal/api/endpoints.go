package api

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/timeparse"
)

// endpoint declares one path below /api/v1.
type endpoint struct {
	name, summary string
	parameters    []parameter
	answer        reflect.Type
	// prepare reads the request, and returns the work that answers it. So a
	// mistake is refused at once, without a wait for the database.
	prepare func(*API, *request) work[any]
	table   func(answer any) *Table // nil if the answer has no CSV form
}

type work[T any] func(context.Context) (T, error)

func declare[T any](name, summary string, parameters []parameter, prepare func(*API, *request) work[*T], table func(*T) *Table) *endpoint {
	e := &endpoint{name: name, summary: summary, parameters: parameters, answer: reflect.TypeFor[T]()}
	e.prepare = func(a *API, r *request) work[any] {
		w := prepare(a, r)
		return func(ctx context.Context) (any, error) { return w(ctx) }
	}
	if table != nil {
		e.table = func(answer any) *Table { return table(answer.(*T)) }
	}
	return e
}

// relay declares an endpoint that passes on an answer of type T from outside the console.
func relay[T any](name, summary string, parameters []parameter, prepare func(*API, *request) work[any]) *endpoint {
	return &endpoint{name: name, summary: summary, parameters: parameters, answer: reflect.TypeFor[T](), prepare: prepare}
}

func (e *endpoint) allParameters() []parameter {
	if e.table == nil {
		return e.parameters
	}
	return append(slices.Clip(e.parameters), parameter{name: "format", doc: "The form of the answer.", fallback: "json", choices: []string{"json", "csv"}})
}

func limit(fallback, most int64) parameter {
	return parameter{name: "limit", doc: "How many rows to list.", fallback: fmt.Sprint(fallback), most: most}
}

var (
	from      = parameter{name: "from", doc: "The start of the range, " + timeparse.Help + ".", fallback: "-1h"}
	to        = parameter{name: "to", doc: "The end of the range, which is excluded.", fallback: "now"}
	filtered  = parameter{name: "filter", doc: "Selects flows, in the filter language."}
	addressed = parameter{name: "address", doc: "An address. A prefix stands for its first.", required: true}

	selecting = []parameter{
		from, to, filtered,
		{name: "count", doc: "Count traffic once, where it enters or leaves the network, or at every sighting.", fallback: "entering", choices: []string{"entering", "leaving", "all"}},
		{name: "by", doc: fmt.Sprintf("Up to %d columns, separated by commas.", maxGroupColumns)},
	}
	measuring = []parameter{
		{name: "unit", doc: "What to measure, per second or as a share of interface speed.", fallback: "bits", choices: []string{"bits", "packets", "flows", "in_percent", "out_percent"}},
		{name: "spread", doc: "Spread each flow over its duration.", boolean: true},
		{name: "raw", doc: "Read single flows even where a rollup would do.", boolean: true},
		limit(10, 50),
	}
)

var endpoints = []*endpoint{
	declare("series", "The top groups' rates over time, and the rest as one.", slices.Concat(selecting, measuring, []parameter{
		{name: "step", doc: "The length of a bucket, such as 5m. By default it suits the range."},
		{name: "both", doc: "Add the reverse direction.", boolean: true},
		{name: "compare", doc: "Add an earlier period.", choices: []string{"previous", "day", "week"}},
	}), (*API).series, seriesTable),
	declare("top", "The top groups' average rates, and the rest as one.", slices.Concat(selecting, measuring), (*API).top, topTable),
	declare("flows", "The newest single flows, with the usual columns and those in by.", slices.Concat(selecting, []parameter{limit(100, 10_000)}), (*API).flows, flowsTable),
	relay[routeview.Answer]("routes", "Every route that covered an address at a time, and why one wins.", []parameter{
		addressed,
		{name: "at", doc: "The time.", fallback: "now"},
		{name: "exporter", doc: "Choose the route as for a flow from the exporter with this address."},
		{name: "rd", doc: "Choose within the VRF with this route distinguisher."},
	}, (*API).routes),
	declare("route-changes", "The changes to the prefixes that cover an address, and to their sessions.", []parameter{addressed, from, to}, (*API).changes, changesTable),
	declare("moved", "The destinations whose traffic changed exit or AS path the most, and why.", []parameter{
		from, to, filtered, limit(20, 200),
		{name: "before_from", doc: "The start of the earlier period. By default that is as long as the range."},
		{name: "before_to", doc: "The end of the earlier period. With neither given, it ends where the range starts."},
		{name: "by", doc: "What a destination is.", fallback: "prefix", choices: []string{"prefix", "as"}},
	}, (*API).moved, movedTable),
	declare("peering", "ASes ranked by the transit traffic that passes through them.", []parameter{
		from, to, filtered, limit(20, 1000),
		{name: "links", doc: "The interfaces whose connectivity is transit, or all at the edge.", fallback: "transit", choices: []string{"transit", "all"}},
	}, (*API).peering, peeringTable),
	relay[status.Overview]("system", "Exporters, BMP sessions, lag, nodes, overlay links, and what is wrong.", nil, (*API).system),
	declare("columns", "The columns of a flow.", nil, (*API).columns, nil),
	declare("complete", "What could be typed at a place in a filter, and the filter's first mistake.", []parameter{
		filtered,
		{name: "cursor", doc: "The place, in characters from 0.", fallback: fmt.Sprint(filter.MaxLength), most: 1 << 20},
	}, (*API).complete, nil),
}

func (a *API) series(r *request) work[*query.Series] {
	q := query.SeriesQuestion{Traffic: r.traffic(), Limit: r.integer("limit", 1), Step: r.step(), Both: r.boolean("both"), Compare: r.text("compare")}
	return func(ctx context.Context) (*query.Series, error) { return a.Engine.Series(ctx, q, r.now) }
}

func (a *API) top(r *request) work[*query.Top] {
	t, limit := r.traffic(), r.integer("limit", 1)
	return func(ctx context.Context) (*query.Top, error) { return a.Engine.Top(ctx, t, limit, r.now) }
}

func (a *API) flows(r *request) work[*query.FlowList] {
	t, limit := r.selection(), r.integer("limit", 1)
	return func(ctx context.Context) (*query.FlowList, error) { return a.Engine.Flows(ctx, t, limit, r.now) }
}

func (a *API) routes(r *request) work[any] {
	q := RouteQuery{Addr: r.address("address"), At: r.moment("at"), Exporter: r.address("exporter"), RD: r.text("rd")}
	return func(ctx context.Context) (any, error) {
		answer, err := a.Routes(ctx, q)
		if errors.Is(err, routeview.ErrQuery) {
			err = query.Invalid("address", "%w", err)
		}
		return answer, err
	}
}

func (a *API) changes(r *request) work[*query.Changes] {
	addr, p := r.address("address"), r.period("from", "to")
	return func(ctx context.Context) (*query.Changes, error) { return a.Engine.Changes(ctx, addr, p, r.now) }
}

func (a *API) moved(r *request) work[*query.Moved] {
	q := query.MovedQuestion{After: r.period("from", "to"), Filter: r.filter(), ByAS: r.text("by") == "as", Limit: r.integer("limit", 1)}
	length := q.After.To - q.After.From
	ending := func(to int64) query.Period { return query.Period{From: max(0, to-length), To: to} }
	switch start, end := r.text("before_from") != "", r.text("before_to") != ""; {
	case start && end:
		q.Before = r.period("before_from", "before_to")
	case start:
		q.Before.From = max(0, r.moment("before_from").Unix())
		q.Before.To = min(q.Before.From+length, q.After.From)
	case end:
		q.Before = ending(r.moment("before_to").Unix())
	default:
		q.Before = ending(q.After.From)
	}
	if q.Before.From >= q.Before.To || q.Before.To > q.After.From {
		r.fail("before_from", "the earlier period must lie before the later one, which starts at %s UTC", time.Unix(q.After.From, 0).UTC().Format(time.DateTime))
	}
	return func(ctx context.Context) (*query.Moved, error) { return a.Engine.Moved(ctx, q, r.now) }
}

func (a *API) peering(r *request) work[*query.Peering] {
	q := query.PeeringQuestion{Period: r.period("from", "to"), Filter: r.filter(), AllLinks: r.text("links") == "all", Limit: r.integer("limit", 1)}
	return func(ctx context.Context) (*query.Peering, error) { return a.Engine.Peering(ctx, q, r.now) }
}

func (a *API) system(*request) work[any] { return a.Status }

type column struct {
	Name   string `json:"name"`
	Doc    string `json:"doc"`
	Type   string `json:"type" doc:"Its type in ClickHouse."`
	Group  bool   `json:"group" doc:"Whether traffic can be grouped by it."`
	Rollup bool   `json:"rollup" doc:"Whether the rollups have it."`
}

type columnList struct {
	Columns []column `json:"columns"`
}

func (a *API) columns(*request) work[*columnList] {
	list := &columnList{}
	for _, c := range a.Engine.Columns {
		list.Columns = append(list.Columns, column{c.Name, c.Doc, c.Type, query.CanGroup(&c), c.Rollup})
	}
	return func(context.Context) (*columnList, error) { return list, nil }
}

type completion struct {
	Start       int                 `json:"start" doc:"The first character that a suggestion replaces."`
	End         int                 `json:"end" doc:"The one after the last."`
	Suggestions []filter.Suggestion `json:"suggestions"`
	Error       *failure            `json:"error,omitempty"`
}

func (a *API) complete(r *request) work[*completion] {
	text := r.values.Get("filter")
	c := filter.Complete(text, int(r.integer("cursor", 0)), a.Engine.Columns)
	answer := &completion{Start: c.Start, End: c.End, Suggestions: c.Suggestions}
	if _, err := filter.Parse(text, a.Engine.Columns); err != nil {
		answer.Error = describe(query.Invalid("filter", "%w", err))
	}
	return func(ctx context.Context) (*completion, error) {
		if c.Lookup == nil {
			return answer, nil
		}
		values, err := a.Engine.Values(ctx, c.Lookup, c.Typed, r.now)
		answer.Suggestions = append(values, answer.Suggestions...)
		return answer, err
	}
}
