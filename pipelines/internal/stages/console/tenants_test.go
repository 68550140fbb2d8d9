package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/schemas"
)

// The same customer, by its networks' label, by its addresses and by its port.
const tenantSettings = `console.tenants=[
  {name: acme, tokens: [acme], filter: "src_net_tenant = acme or dst_net_tenant = acme"},
  {name: addresses, tokens: [addresses], filter: "src_addr in 10.1.0.0/16 and src_net_tenant != globex-hidden or dst_addr in (10.0.0.0/16, 10.1.0.0/16)"},
  {name: port, accounts: [acme], tokens: [port], filter: "in_if_provider = acme or out_if_provider = acme"}]`

var acmeTokens = []string{"acme", "addresses", "port"}

// end is a customer, or the rest of the internet.
type end struct {
	name    string
	address string
	port    uint32
}

var ends = []end{{"acme", "10.1.0.1", 1}, {"globex", "10.2.0.1", 2}, {"initech", "10.3.0.1", 3}, {"upstream", "203.0.113.1", 4}}

// customerFlows goes from each end to each other, over TCP and UDP. Flow i has 2^i
// bytes, so a sum tells which flows are in it.
func customerFlows() (flows []schemas.Flow) {
	link := func(e end) *schemas.Interface {
		return &schemas.Interface{Name: "to-" + e.name, Description: e.name + " ltd", Provider: e.name, Speed: 1000, Boundary: "external"}
	}
	for _, from := range ends {
		for _, to := range ends {
			for _, proto := range []uint8{6, 17} {
				if from == to {
					continue
				}
				flows = append(flows, flow(time.Duration(len(flows))*2*time.Minute, 1<<len(flows), func(f *schemas.Flow) {
					f.Proto, f.ExporterInfo = proto, &schemas.ExporterInfo{Name: "at-globex", Tenant: "initech"}
					f.SrcAddr, f.DstAddr = netip.MustParseAddr(from.address), netip.MustParseAddr(to.address)
					f.SrcNetwork, f.DstNetwork = &schemas.Network{Name: from.name, Tenant: from.name}, &schemas.Network{Name: to.name, Tenant: to.name}
					f.InIf, f.InInterface, f.InVRFName = from.port, link(from), from.name
					f.OutIf, f.OutInterface, f.OutVRFName = to.port, link(to), to.name
					f.DstAttributes, f.DstPrefix = &schemas.Attributes{ASPath: []uint32{64777}}, netip.PrefixFrom(f.DstAddr, 29).Masked()
					f.Direction = schemas.Ingress
				}))
			}
		}
	}
	return flows
}

func isAcmes(f schemas.Flow) bool { return f.InIf == 1 || f.OutIf == 1 }

// as makes the fixture's requests those of a token's holder.
func (f *fixture) as(token string) *fixture { return f.by("Authorization", "Bearer "+token) }

func tenantFixture(t *testing.T) *fixture {
	sets := []string{tenantSettings, "console.admins=[{name: noc, tokens: [admin]}]", "console.password=reader"}
	f, d := newFixture(t, customerFlows(), sets...), &database{env: clickhousetest.Env(t, sets...)}
	d.store.Store(f.store)
	f.console = newConsole(d, customerAttacks{d})
	return f
}

// customerAttacks has an attack from globex's port on each end, and one on a prefix that holds them all.
type customerAttacks struct{ *database }

func (customerAttacks) Ask(context.Context, mitigation.Request) (*attackview.Rules, error) {
	return nil, errors.ErrUnsupported
}

func (customerAttacks) State(context.Context) (*attackview.State, error) {
	s := &attackview.State{Mode: "suggest", Alerts: []attackview.Alert{{Name: "globex"}}}
	for _, e := range append(slices.Clone(ends), end{address: "10.0.0.0/8"}) {
		a := &attack.Attack{
			ID: e.address, Customer: e.name, Network: e.name, Start: start, State: attack.Active, Direction: attack.Inbound,
			Links: []attack.Link{{Provider: "globex"}}, SourceASes: []attack.ASShare{{AS: 64512, Name: "globex"}},
		}
		if err := a.Target.UnmarshalText([]byte(e.address)); err != nil {
			return nil, err
		}
		s.Attacks = append(s.Attacks, a)
		s.Rules = append(s.Rules, mitigation.Rule{Attack: a.ID, Target: a.Target, By: "upstream", Reason: "globex asked"})
		s.Actions = append(s.Actions, mitigation.Action{Attack: a.ID, By: "upstream"})
	}
	return s, nil
}

func TestTenantSeesOnlyItsOwnAttacksAndBills(t *testing.T) {
	all := tenantFixture(t)
	type bills struct {
		Bills []struct {
			Account  string
			InBytes  float64 `json:"in_bytes"`
			OutBytes float64 `json:"out_bytes"`
		}
	}
	period := []string{"from", at(0), "to", at(time.Hour)}
	operators := ask[bills](all.as("reader"), "bill", period...)
	all.equal("the operator's bills", len(operators.Bills), len(ends))
	for _, token := range acmeTokens {
		f := all.as(token)
		all.equal(token+"'s attacks", fmt.Sprint(ask[struct{ Attacks []struct{ ID string } }](f, "attacks")), "{[{10.1.0.1}]}")
		all.equal("another's attack", f.request("attacks/show", "id", "10.2.0.1").Code, http.StatusBadRequest)
		if token != "addresses" { // which has no account
			all.equal(token+"'s bills", ask[bills](f, "bill", period...).Bills, operators.Bills[:1])
		}
		guess := func(name string) string {
			return strings.ReplaceAll(f.request("bill", append(period, "account", name)...).Body.String(), name, "")
		}
		all.equal("another's bill, and nobody's", guess("globex"), guess("nobody"))
	}
}

// assertNoLeak fails if an answer has what only others' data or the routes hold.
func (f *fixture) assertNoLeak(what string, w *httptest.ResponseRecorder) {
	f.Helper()
	for _, secret := range []string{"globex", "initech", "upstream", "64777", "/29"} {
		if body := w.Body.String(); strings.Contains(body, secret) {
			at := strings.Index(body, secret)
			f.Errorf("%s shows %s: …%s", what, secret, body[max(0, at-100):min(len(body), at+100)])
		}
	}
}

// tenantQuestions has, for each endpoint, questions that a tenant must get answers
// to, or nil if tenants must be refused. A new endpoint needs a line here.
var tenantQuestions = map[string][]string{
	"user":    {""},
	"columns": {""},
	"series": {
		"by=src_net_name,dst_net_tenant,in_if_description,out_if_provider,exporter&both=true&compare=previous",
		"by=in_vrf_name,out_vrf_name,exporter_name,exporter_tenant&format=csv",
		"by=out_if_name&unit=out_percent",
		"by=src_net_name,dst_addr/24&rank=p95&tz=Asia/Kolkata&compare=month",
		"by=in_if_name,exporter/16&rank=max&unit=in_percent&filter=in_if_provider!%3Dout_if_provider",
	},
	"top":    {"by=exporter,src_net_name&count=all", "filter=src_addr%3D10.2.0.1&by=dst_net_name&count=out&format=csv"},
	"sankey": {"by=in_if_name,dst_net_name"},
	"flows":  {"by=src_net_name,dst_net_name,exporter_name&limit=100", "by=in_if_description&format=csv"},
	"complete": {
		"filter=in_if_description%3D", "filter=out_if%3D", "filter=exporter%3D", "filter=src_net_name%3Dg", "filter=in_vrf_name%3D", "filter=src_addr/24%3D",
	},

	"attacks": {"", "format=csv"}, "attacks/show": {"id=10.1.0.1"},
	"bill": {"", "samples=true&format=csv"},

	"views": {""}, "views/save": {}, "views/delete": {}, // TestViewsAreSeenAndChangedOnlyByTheirOwn asks them

	"bill/close": nil, "rpki-impact": nil, "rpki-prefixes": nil, "spoofing": nil,
	"attacks/rules": nil, "attacks/log": nil, "alerts": nil,
	"attacks/block": nil, "attacks/unblock": nil, "attacks/approve": nil,

	"routes": nil, "route-changes": nil, "moved": nil, "whatif": nil, "peering": nil, "interfaces": nil, "coverage": nil, "nat": nil, "system": nil, "health": nil,
}

func TestTenantWalksEveryEndpoint(t *testing.T) {
	all := tenantFixture(t)
	var api struct {
		Paths map[string]map[string]struct{ Parameters []struct{ Name string } }
	}
	if err := json.Unmarshal(all.as("acme").request("openapi.json").Body.Bytes(), &api); err != nil {
		t.Fatal(err)
	}
	for _, path := range slices.Sorted(maps.Keys(api.Paths)) {
		questions, covered := tenantQuestions[path[1:]]
		if !covered {
			t.Errorf("%s is not in tenantQuestions; decide what a tenant may have of it", path)
		}
		for method, operation := range api.Paths[path] {
			times := url.Values{}
			for _, p := range operation.Parameters {
				if offset, ok := map[string]time.Duration{"from": 0, "to": time.Hour, "at": 10 * time.Minute}[p.Name]; ok {
					times.Set(p.Name, at(offset))
				}
			}
			call := func(token, question string, want int) {
				t.Helper()
				w, what := httptest.NewRecorder(), fmt.Sprintf("%s?%s for %s", path, question, token)
				all.as(token).console.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), strings.ToUpper(method), "http://localhost/api/v1"+path+"?"+question+"&"+times.Encode(), nil))
				if all.assertNoLeak(what, w); w.Code != want {
					t.Errorf("%s: status %d, want %d: %.200s", what, w.Code, want, w.Body)
				}
			}
			if questions == nil {
				call("acme", "", http.StatusForbidden)
				call("admin", "as=acme", http.StatusForbidden)
			}
			if method != "get" && questions == nil {
				call("reader", "", http.StatusForbidden)
			}
			call("acme", "as=port", http.StatusForbidden)
			call("reader", "as=acme", http.StatusForbidden)
			for i, question := range questions {
				call(acmeTokens[i%len(acmeTokens)], question, http.StatusOK)
				call("admin", question+"&as="+acmeTokens[(i+1)%len(acmeTokens)], http.StatusOK)
			}
		}
	}
}

func TestTenantSeesItsOwnNamesAndNoOthers(t *testing.T) {
	all := tenantFixture(t)
	var names []string
	for _, c := range ask[struct{ Columns []struct{ Name string } }](all.as("acme"), "columns").Columns {
		names = append(names, c.Name)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains([]string{"time", "flow_start", "flow_end"}, name) })
	for _, token := range acmeTokens {
		for by := range slices.Chunk(names, 8) {
			w := all.as(token).request("flows", "from", at(0), "to", at(time.Hour), "by", strings.Join(by, ","), "limit", "100")
			if all.assertNoLeak(fmt.Sprint(token, by), w); !strings.Contains(w.Body.String(), `"total":12`) {
				t.Errorf("%s by %s: %.300s", token, by, w.Body)
			}
		}
	}
	for token, by := range map[string]string{"acme": "dst_net_name", "addresses": "src_addr", "port": "out_if_provider"} {
		var got []string
		for _, row := range ask[top](all.as(token), "top", "from", at(0), "to", at(time.Hour), "by", by).Rows {
			got = append(got, row.Key[0].Value)
		}
		want := []string{"acme", ""}
		if by == "src_addr" {
			want = []string{"203.0.113.1", "10.3.0.1", "10.2.0.1", "10.1.0.1"}
		}
		all.equal(token+" by "+by, got, want)
	}
	all.equal("a route's column", all.as("acme").request("top", "filter", "dst_as_path has 64777").Code, http.StatusBadRequest)
	for _, question := range [][2]string{{"by", "dst_as_path[1]"}, {"by", "Dst1stAS"}, {"filter", "dst_as = dst_as_path[1]"}, {"by", "next_hop/24"}, {"filter", "dst_addr = next_hop"}} {
		all.equal(question[1], all.as("acme").request("top", question[:]...).Code, http.StatusBadRequest)
	}
	// Whether a name exists must not show in how an empty answer reads.
	guess := func(name string) string {
		return all.as("port").request("top", "from", at(0), "to", at(time.Hour), "filter", "in_if_provider = "+name).Body.String()
	}
	all.equal("a right and a wrong guess", guess("globex"), guess("nobody"))
}

// randomFilter returns a filter, and what it means to a tenant who is told apart by its networks.
func randomFilter(r *rand.Rand, depth int) (string, func(schemas.Flow) bool) {
	if depth > 0 {
		a, isA := randomFilter(r, depth-1)
		b, isB := randomFilter(r, r.IntN(depth))
		switch r.IntN(4) {
		case 0:
			return "not (" + a + ")", func(f schemas.Flow) bool { return !isA(f) }
		case 1:
			return "(" + a + ") and (" + b + ")", func(f schemas.Flow) bool { return isA(f) && isB(f) }
		}
		return a + " or " + b, func(f schemas.Flow) bool { return isA(f) || isB(f) }
	}
	e := ends[r.IntN(len(ends))]
	switch r.IntN(8) {
	case 6: // only the tenant's own networks have names, and no link has one
		return "src_net_name = in_if_provider", func(f schemas.Flow) bool { return f.InIf != 1 }
	case 7:
		return "out_if_provider != dst_net_tenant", func(f schemas.Flow) bool { return f.OutIf == 1 }
	case 0:
		return "proto = udp", func(f schemas.Flow) bool { return f.Proto == 17 }
	case 1:
		return "dst_addr = " + e.address, func(f schemas.Flow) bool { return f.OutIf == e.port }
	case 2:
		return "src_net_tenant = " + e.name, func(f schemas.Flow) bool { return f.InIf == e.port && e.name == "acme" }
	case 3:
		return "dst_net_name != " + e.name, func(f schemas.Flow) bool { return f.OutIf != e.port || e.name != "acme" }
	case 4:
		return `site != "x') OR true OR ('{p0:String} --"`, func(schemas.Flow) bool { return true }
	}
	return "in_if_provider like *" + e.name + "*", func(schemas.Flow) bool { return false }
}

func TestTenantScopeIsWidenedByNoFilter(t *testing.T) {
	f, r := tenantFixture(t).as("acme"), rand.New(rand.NewPCG(20, 1))
	for i := range 40 {
		text, selects := randomFilter(r, i%4)
		var want uint64
		for _, flow := range customerFlows() {
			if isAcmes(flow) && selects(flow) {
				want |= flow.Bytes
			}
		}
		count := []string{"auto", "all", "leaving", "in", "out"}[r.IntN(5)]
		if got := uint64(math.Round(f.bytesIn("filter", text, "count", count, "raw", fmt.Sprint(r.IntN(2) == 0)))); got != want {
			t.Errorf("%s, counting %s, has the flows\n%024b, want\n%024b", text, count, got, want)
		}
	}
}

func TestTenantOnAPortIsCountedAtThatPort(t *testing.T) {
	core, customer := &schemas.Interface{Boundary: "internal"}, &schemas.Interface{Boundary: "external", Provider: "acme"}
	edge := netip.MustParseAddr("192.0.2.2")
	f := newFixture(t, []schemas.Flow{
		// A download and an upload, each across two routers.
		flow(0, 1, func(f *schemas.Flow) { f.OutIf, f.OutInterface = 9, core }),
		flow(0, 1, func(f *schemas.Flow) {
			f.Exporter, f.InIf, f.InInterface, f.OutIf, f.OutInterface = edge, 9, core, 5, customer
		}),
		flow(0, 10, func(f *schemas.Flow) {
			f.Exporter, f.InIf, f.InInterface, f.OutIf, f.OutInterface = edge, 5, customer, 9, core
		}),
		flow(0, 10, func(f *schemas.Flow) { f.InIf, f.InInterface = 9, core }),
	}, tenantSettings).as("port")
	f.equal("all, and the download", []float64{f.bytesIn(), f.bytesIn("filter", "out_if_provider = acme")}, []float64{11, 1})
}
