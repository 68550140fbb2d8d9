package request

import (
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/timeparse"
)

// The parameters of the questions about the RPKI and spoofing.
var (
	RPKIImpact = []Parameter{
		from, to, Filter, limit(50, 10_000),
		{Name: "by", Doc: "Any of customer, as and prefix, separated by commas. A prefix needs single flows.", Default: "customer,as"},
	}
	RPKIPrefixes = []Parameter{{Name: "at", Doc: "The time, " + timeparse.Help + ".", Default: "now"}, limit(200, 100_000)}
	Spoofing     = []Parameter{
		from, to, Filter, limit(50, 10_000),
		{Name: "by", Doc: "A row for each port, or for each source on it.", Default: "port", Choices: []string{"port", "source"}},
	}
)

// RPKIImpact reads the parameters in RPKIImpact.
func (r *Request) RPKIImpact() query.ImpactQuestion {
	by := strings.Fields(strings.ReplaceAll(strings.ToLower(r.Text("by")), ",", " "))
	for _, name := range by {
		if !slices.Contains([]string{"customer", "as", "prefix"}, name) {
			r.Fail("by", "%.40q is not customer, as or prefix", name)
		}
	}
	return query.ImpactQuestion{
		Period: r.Period("from", "to"), Filter: r.filter(), Limit: r.Integer("limit", 1),
		ByCustomer: slices.Contains(by, "customer"), ByAS: slices.Contains(by, "as"), ByPrefix: slices.Contains(by, "prefix"),
	}
}

// RPKIPrefixes reads the parameters in RPKIPrefixes.
func (r *Request) RPKIPrefixes() query.InvalidQuestion {
	return query.InvalidQuestion{At: r.Time("at"), Limit: r.Integer("limit", 1)}
}

// Spoofing reads the parameters in Spoofing.
func (r *Request) Spoofing() query.SpoofingQuestion {
	return query.SpoofingQuestion{Period: r.Period("from", "to"), Filter: r.filter(), BySource: r.Text("by") == "source", Limit: r.Integer("limit", 1)}
}
