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
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/status"
)

// endpoint declares one path below /api/v1.
type endpoint struct {
	name, summary string
	parameters    []request.Parameter
	answer        reflect.Type
	// prepare reads the request, and returns the work that answers it. So a
	// mistake is refused at once, without a wait for the database.
	prepare func(*API, *request.Request) work[any]

	changes, admins, tenants bool // see forAdmins, forOwners and forTenants
	unqueued                 bool // see withoutDatabase
}

// tabular is an answer that has a CSV form.
type tabular interface{ Table() *query.Table }

func (e *endpoint) hasTable() bool {
	return reflect.PointerTo(e.answer).Implements(reflect.TypeFor[tabular]())
}

type work[T any] func(context.Context) (T, error)

func declare[T any](name, summary string, parameters []request.Parameter, prepare func(*API, *request.Request) work[*T]) *endpoint {
	return delegate[T](name, summary, parameters, func(a *API, r *request.Request) work[any] {
		w := prepare(a, r)
		return func(ctx context.Context) (any, error) { return w(ctx) }
	})
}

// delegate declares an endpoint that passes on an answer of type T from outside the console.
func delegate[T any](name, summary string, parameters []request.Parameter, prepare func(*API, *request.Request) work[any]) *endpoint {
	return &endpoint{name: name, summary: summary, parameters: parameters, answer: reflect.TypeFor[T](), prepare: prepare}
}

func (e *endpoint) allParameters() []request.Parameter {
	all := slices.Clip(e.parameters)
	if !slices.ContainsFunc(all, func(p request.Parameter) bool { return p.Name == request.Zone.Name }) {
		all = append(all, request.Zone)
	}
	if e.hasTable() {
		all = append(all, request.Parameter{Name: "format", Doc: "The form of the answer.", Default: "json", Choices: []string{"json", "csv"}})
	}
	return all
}

var endpoints = append([]*endpoint{
	declare("series", "The top groups' rates over time. All other traffic is summed as one more group.", request.Series, ask((*request.Request).Series, (*query.Engine).Series)).forTenants(),
	declare("top", "The top groups' average rates. With a rank other than avg, the field ranked has that figure. All other traffic is summed as one more group.", request.Top, ask((*request.Request).Top, (*query.Engine).Top)).forTenants(),
	declare("sankey", "Each column's top values, and the traffic between those of neighbouring columns.", request.Sankey, (*API).sankey).forTenants(),
	declare("flows", "A page of single flows, the newest first, with the usual columns and any that the parameter by names.",
		request.Flows, ask((*request.Request).Flows, (*query.Engine).Flows)).forTenants(),
	delegate[routeview.Answer]("routes", "Every route that covered an address at a time, and why one wins.", []request.Parameter{
		request.Address,
		{Name: "at", Doc: "The time.", Default: "now"},
		{Name: "exporter", Doc: "Choose the route as for a flow from the exporter with this address or name. By default each router has its own winner."},
		{Name: "site", Doc: "The exporter's site, where several have its name or address."},
		{Name: "next_hop", Doc: "Choose as for a flow with this next hop."},
		{Name: "rd", Doc: "Choose within the VRF with this route distinguisher."},
		{Name: "vrf", Doc: "Choose within the VRF of this name, or within the global table for global. By default each table has its own winner."},
	}, (*API).routes),
	declare("route-changes", "The changes to the prefixes that cover an address, and to their sessions.", request.Changes, (*API).changes),
	declare("moved", "The destinations whose traffic changed exit or AS path the most, and why.", request.Moved, ask((*request.Request).Moved, (*query.Engine).Moved)),
	declare("whatif", "Each link's load after a failure, or its worst over all single failures.", request.WhatIf, (*API).whatIf),
	declare("peering", "ASes ranked by the transit traffic that passes through them.", request.Peering, ask((*request.Request).Peering, (*query.Engine).Peering)),
	declare("interfaces", "Each port's load, and whether its flows agree with its counters.", request.Interfaces, ask((*request.Request).Interfaces, (*query.Engine).Interfaces)),
	declare("coverage", "What came from each exporter in each five minutes.", request.Coverage, ask((*request.Request).Coverage, (*query.Engine).ExporterHealth)),
	declare("rpki-impact", "What dropping RPKI-invalid routes would move and lose.", request.RPKIImpact, ask((*request.Request).RPKIImpact, (*query.Engine).RPKIImpact)),
	declare("rpki-prefixes", "Your own and your customers' prefixes that are RPKI-invalid.", request.RPKIPrefixes, ask((*request.Request).RPKIPrefixes, (*query.Engine).InvalidPrefixes)),
	declare("spoofing", "Traffic whose source does not belong on the port where it entered.", request.Spoofing, ask((*request.Request).Spoofing, (*query.Engine).Spoofing)),
	declare("nat", "The subscriber who held a translated address and port at a time.", request.NAT, ask((*request.Request).NAT, (*query.Engine).NAT)),
	declare("bill", "Each account's bill for a period. A closed bill is returned as it was stored.", request.Bill, (*API).bill).forTenants(),
	declare("bill/close", "Closes each bill whose period is over and that has figures. A closed bill never changes.", request.CloseBill, (*API).closeBill).forAdmins(),
	delegate[status.Overview]("system", "Exporters, BMP sessions, lag, nodes, overlay links, and what is wrong. The field unknown names the lists that could not be read.", nil, (*API).system),
	delegate[status.Health]("health", "Which of Kafka and ClickHouse the console cannot reach.", nil, (*API).health),
	declare("user", "Who you are, and what you may do.", nil, (*API).user).forTenants(),
	declare("columns", "The columns of a flow.", nil, (*API).columns).forTenants(),
	declare("complete", "Suggestions for a position in a filter, and the filter's first error.", []request.Parameter{
		request.Filter,
		{Name: "cursor", Doc: "The position, in characters from 0.", Default: fmt.Sprint(filter.MaxLength), Max: 1 << 20},
		{Name: "at", Doc: "Values come from the traffic shortly before this time, or else from the latest.", Default: "now"},
	}, (*API).complete).forTenants(),
}, slices.Concat(attackEndpoints, viewEndpoints)...)

// ask prepares an endpoint that reads one question, and puts it to the engine.
func ask[Q, T any](read func(*request.Request) Q, answer func(*query.Engine, context.Context, Q, time.Time) (T, error)) func(*API, *request.Request) work[T] {
	return func(a *API, r *request.Request) work[T] {
		q := read(r)
		return func(ctx context.Context) (T, error) { return answer(a.Engine, ctx, q, r.Now) }
	}
}

func (a *API) sankey(r *request.Request) work[*query.Sankey] {
	t, limit := r.Traffic(), r.Integer("limit", 1)
	return func(ctx context.Context) (*query.Sankey, error) { return a.Engine.Sankey(ctx, t, limit, r.Now) }
}

func (a *API) routes(r *request.Request) work[any] {
	q := routeview.Query{Addr: r.Address("address"), At: r.Time("at"), Site: r.Text("site"), RD: r.Text("rd"), VRF: r.Text("vrf"), NextHop: r.Address("next_hop")}
	q.Exporter, q.ExporterName = routeview.ParseExporter(r.Text("exporter"))
	return func(ctx context.Context) (any, error) {
		answer, err := a.Routes(ctx, q)
		if mistake, ok := errors.AsType[*routeview.QueryError](err); ok {
			err = query.Invalid(mistake.Parameter, "%s", mistake.Message)
		} else if errors.Is(err, routeview.ErrQuery) {
			err = query.Invalid("address", "%w", err)
		}
		return answer, err
	}
}

func (a *API) changes(r *request.Request) work[*query.Changes] {
	addr, p := r.Address("address"), r.Period("from", "to")
	return func(ctx context.Context) (*query.Changes, error) { return a.Engine.Changes(ctx, addr, p, r.Now) }
}

func (a *API) system(*request.Request) work[any] { return a.Status }
func (a *API) health(*request.Request) work[any] { return a.Health }

type column struct {
	Name   string `json:"name"`
	Doc    string `json:"doc"`
	Type   string `json:"type" doc:"Its type in ClickHouse."`
	Group  bool   `json:"group" doc:"Whether traffic can be grouped by it."`
	Rollup bool   `json:"rollup" doc:"Whether the rollups have it."`
}

type columnList struct {
	Columns []column `json:"columns"`
	Derived []column `json:"derived" doc:"Some columns that are worked out from those. Other prefix lengths and places in the path can be named too."`
}

func (a *API) columns(*request.Request) work[*columnList] {
	list := &columnList{}
	for _, c := range a.Engine.Columns {
		list.Columns = append(list.Columns, column{c.Name, c.Doc, c.Type, query.CanGroup(&c), c.Rollup})
		for _, d := range filter.Derived(&c) {
			list.Derived = append(list.Derived, column{d.Name, d.Doc, d.Type, true, d.Rollup})
		}
	}
	return func(context.Context) (*columnList, error) { return list, nil }
}

type completion struct {
	Start       int                 `json:"start" doc:"The first character that a suggestion replaces."`
	End         int                 `json:"end" doc:"The one after the last."`
	Suggestions []filter.Suggestion `json:"suggestions"`
	Hints       []filter.Hint       `json:"hints" doc:"About comparisons that may not mean what was intended."`
	Error       *failure            `json:"error,omitempty"`
}

func (a *API) complete(r *request.Request) work[*completion] {
	text, at := r.Raw("filter"), r.Time("at")
	c := filter.Complete(text, int(r.Integer("cursor", 0)), a.Engine.Columns)
	answer := &completion{Start: c.Start, End: c.End, Suggestions: c.Suggestions}
	f, err := filter.Parse(text, a.Engine.Columns)
	if answer.Hints = f.Hints(); err != nil {
		answer.Error = describe(query.Invalid("filter", "%w", err))
	}
	return func(ctx context.Context) (*completion, error) {
		if c.Lookup == nil {
			return answer, nil
		}
		values, err := a.Engine.Values(ctx, c, at, r.Now)
		answer.Suggestions = append(values, answer.Suggestions...)
		return answer, err
	}
}
