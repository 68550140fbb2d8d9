package lookingglass_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/routes/follower"
	"github.com/weirflow/weir/pipelines/internal/routes/lookingglass"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/pipelines/internal/routes/routestest/archive"
)

func TestMain(m *testing.M) { clickhousetest.Main(m) }

// origins lists the candidates' origins, with a star on the winner and a minus
// on the rejected.
func origins(a *archive.Archive, q routeview.Query) string {
	a.T.Helper()
	answer, err := lookingglass.New(a.Env.Config, a.Store, nil)(a.T.Context(), q)
	rt.Must(a.T, err)
	var words []string
	for _, c := range answer.Candidates {
		words = append(words, fmt.Sprint(map[bool]string{true: "*"}[c.Chosen], map[bool]string{true: "-"}[c.Rejected], c.OriginAS))
	}
	return strings.Join(words, " ")
}

// agree checks that the looking glass lists these routes, and that a flow gets its winner.
func agree(a *archive.Archive, table *rib.RIB, second int, addr, vrf, want string) {
	a.T.Helper()
	flows := rt.FlowTo(addr, rt.At(second))
	if got := origins(a, routeview.Query{Addr: flows[0].DstAddr, At: rt.At(second).Time(), Exporter: rt.Edge.Addr, VRF: vrf}); got != want {
		a.T.Errorf("at second %d the routes to %s are %q, want %q", second, addr, got, want)
	}
	var winner uint32
	_, _ = fmt.Sscanf(want, "*%d", &winner) // with no route it stays 0
	flows[0].InVRFName = vrf
	if table.NewReader().Enrich(flows); flows[0].DstAS != winner {
		a.T.Errorf("at second %d a flow to %s is in AS %d, want %d", second, addr, flows[0].DstAS, winner)
	}
}

// past stores the history, which has so many rows, and returns the routes that flows get.
func past(a *archive.Archive, rows string) *rib.RIB {
	f, err := follower.OpenPast(a.T.Context(), a.Kafka, a.Config, a.Logger, rt.At(0))
	rt.Must(a.T, err)
	a.T.Cleanup(f.Close)
	rt.Must(a.T, f.Advance(a.T.Context(), rt.Now()))
	a.StartWriter()
	a.Await("SELECT count() FROM routes", rows)
	return f.RIB()
}
