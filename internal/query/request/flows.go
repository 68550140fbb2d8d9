package request

import (
	"slices"

	"github.com/weirflow/weir/internal/query"
)

// Flows is the parameters of a list of single flows.
var Flows = slices.Concat(selecting, []Parameter{
	limit(100, 10_000),
	{Name: "page", Doc: "The field older or newer of an earlier answer. By default the page starts with the newest flow."},
})

// Flows reads the parameters in Flows.
func (r *Request) Flows() query.FlowsQuestion {
	page, err := query.ParseCursor(r.Text("page"))
	r.Check("page", err)
	return query.FlowsQuestion{Traffic: r.Selection(), Limit: r.Integer("limit", 1), Page: page}
}
