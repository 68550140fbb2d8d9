package request

import (
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/whatif"
)

// WhatIf is the parameters of the question where traffic would go after a failure.
var WhatIf = []Parameter{
	{Name: "down", Doc: "A filter for what fails: routers by site and the exporter columns, links by the out_if columns, and peers by next_hop and dst_peer_as. With none, every single failure is tried."},
	{Name: "drop_invalid", Doc: "Have the routers drop RPKI-invalid routes, alone or beside what is down.", Boolean: true},
	from, to,
	{Name: "peak", Doc: "Take the range's busiest five minutes, or minute in up to six hours, on the links that fail.", Boolean: true},
	{Name: "multipath", Doc: "Which equal paths routers share traffic among. By default all, and that traffic counts as uncertain.", Choices: []string{"on", "same-as", "off"}},
	{Name: "by", Doc: "What CSV has a row for: each link, or each shift's largest ASes or prefixes.", Default: "link", Choices: []string{"link", "as", "prefix"}},
	{Name: "limit", Doc: "How many ASes and prefixes to list for each shift.", Default: "10", Max: 1000},
	{Name: "failures", Doc: "The kinds of single failure to try, separated by commas: link, router and provider.", Default: "link,router"},
	{Name: "load", Doc: "Forecast the date on which each link reaches this percent of its speed.", Default: "80", Max: 1000},
}

// WhatIf reads the parameters in WhatIf.
func (r *Request) WhatIf() query.WhatIfQuestion {
	if load := r.Raw("load"); load != "" {
		r.values.Set("load", strings.TrimSuffix(strings.TrimSpace(load), "%"))
	}
	q := query.WhatIfQuestion{
		Period: r.Period("from", "to"), Down: r.down(), DropInvalid: r.Boolean("drop_invalid"),
		Peak: r.Boolean("peak"), Multipath: whatif.Multipath(r.Text("multipath")),
		By: r.Text("by"), Limit: r.Integer("limit", 1), Load: r.Integer("load", 1),
	}
	if q.By != "link" && !q.NamesFailure() {
		r.Fail("by", "ASes and prefixes can be listed only for one failure; say what is down")
	}
	for name := range strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(r.Text("failures"), ",", " "))) {
		kind := whatif.Kind(strings.TrimSuffix(name, "s"))
		if q.Failures = append(q.Failures, kind); kind != whatif.LinkFailure && kind != whatif.RouterFailure && kind != whatif.ProviderFailure {
			r.Fail("failures", "%.40q is not link, router or provider", name)
		}
	}
	return q
}

func (r *Request) down() filter.Filter {
	f, err := filter.Parse(r.Raw("down"), r.columns)
	r.Check("down", err)
	// A link is the same link, whichever side of a flow it is named by.
	if !slices.ContainsFunc(f.Columns(), func(name string) bool { return strings.HasPrefix(name, "out_if") }) {
		if reversed := f.Reverse(r.columns); !slices.ContainsFunc(reversed.Columns(), func(name string) bool { return !query.CanFail(name) }) {
			f = reversed
		}
	}
	for _, name := range f.Columns() {
		if !query.CanFail(name) {
			r.Fail("down", "%s names no router, link or peer; use site, exporter*, out_if*, next_hop or dst_peer_as, as in out_if_provider = acme", name)
		}
	}
	return f
}
