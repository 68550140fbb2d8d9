package follower

import (
	"context"
	"net/netip"
	"slices"
	"testing"

	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
)

func TestReaderServesEarlyFlowsFromFirstTable(t *testing.T) {
	type updates = map[int]*schemas.RouteUpdate // by second; nil closes the session and opens another
	wide, narrow, end := rt.Announce("10.0.0.0/8", 1), rt.Announce("10.0.0.0/24", 2), rt.About(schemas.EndOfRIB)
	other := rt.Announce("11.0.0.0/8", 9)
	hijack := rt.Announce("10.0.0.0/24", 66)
	hijack.RIB = schemas.AdjInPre
	for _, tc := range []struct {
		name   string
		log    updates
		second int
		want   uint32
	}{
		{"before the first route", updates{40: wide, 41: end}, 11, 1},
		{"before the session", updates{40: wide, 41: end}, 9, 0},
		{"between a wide prefix and a narrow one", updates{11: wide, 40: narrow, 41: end}, 20, 2},
		{"a pre-policy route, before the accepted cover", updates{11: hijack, 40: wide, 41: end}, 20, 1},
		{"a pre-policy route, before the accepted others", updates{11: hijack, 40: other, 41: end}, 20, 0},
		{"only pre-policy routes", updates{11: hijack}, 20, 66},
		{"no End-of-RIB", updates{12: other, 13: wide}, 11, 1},
		{"no End-of-RIB, and a route that comes after a pause", updates{12: other, 30: wide}, 20, 0},
		{"no End-of-RIB, and a longer prefix", updates{11: wide, 13: narrow}, 12, 1},
		{"a change of route within the table", updates{11: wide, 13: rt.Announce("10.0.0.0/8", 3), 14: end}, 12, 1},
		{"a route that follows the End-of-RIB", updates{11: other, 12: end, 14: wide}, 13, 0},
		{"a withdrawn route that comes back", updates{11: wide, 12: rt.Withdraw("10.0.0.0/8"), 13: wide}, 12, 0},
		{"an End-of-RIB after rib.settle", updates{11: other, 400: wide, 401: end}, 20, 0},
		{"a first table, and then a reconnect", updates{12: wide, 13: end, 20: nil}, 11, 1},
		{"a reconnect, whose old routes stand in", updates{11: wide, 12: end, 20: nil, 30: narrow, 31: end}, 25, 1},
	} {
		conf := &rt.NewEnv(t).Config.RIB
		routes, c := tracker.New(conf, tracker.NewRIB(conf), nil, nil), rt.Session{Router: rt.Edge}
		routes.Apply(c.Open(rt.At(10)))
		for second := 10; second < 500; second++ {
			switch u, found := tc.log[second]; {
			case !found:
				routes.Apply(c.Alive(rt.At(second)))
			case u == nil:
				routes.Apply(c.Close(rt.At(second)))
				routes.Apply(c.Open(rt.At(second)))
			default:
				routes.Apply(c.Send(rt.At(second), u))
			}
		}
		routes.Publish()
		flows := rt.FlowTo("10.0.0.1", rt.At(tc.second))
		if newReader(routes, nil).Enrich(t.Context(), flows); flows[0].DstAS != tc.want || flows[0].Time != rt.At(tc.second) {
			t.Errorf("%s: AS %d at %v, want AS %d", tc.name, flows[0].DstAS, flows[0].Time, tc.want)
		}
	}
}

// earlyTimes is a Waiter that never waits.
type earlyTimes []schemas.Timestamp

func (*earlyTimes) AwaitTable(context.Context, schemas.RouterID, schemas.Timestamp, func() bool) {}

func (e *earlyTimes) Early(_ schemas.RouterID, flow *schemas.Flow, _ schemas.Timestamp, _ bool) {
	*e = append(*e, flow.Time)
}

func TestReaderReportsFlowsThatOvertookTheirSession(t *testing.T) {
	conf := &rt.NewEnv(t).Config.RIB
	routes, c := tracker.New(conf, tracker.NewRIB(conf), nil, nil), rt.Session{Router: rt.Edge}
	var early earlyTimes
	r := newReader(routes, &early)
	r.Enrich(t.Context(), rt.FlowTo("10.0.0.1", rt.At(30)))
	routes.Apply(c.Open(rt.At(10)))
	routes.Apply(c.Send(rt.At(11), rt.Announce("10.0.0.0/8", 1), rt.About(schemas.EndOfRIB)))
	routes.Apply(c.Alive(rt.At(20)))
	routes.Publish()
	for _, second := range []int{31, 500} { // a flow that no route covers is no gap
		r.Enrich(t.Context(), rt.FlowTo("11.0.0.1", rt.At(second)))
	}
	if !slices.Equal(early, earlyTimes{rt.At(10), rt.At(30)}) {
		t.Errorf("it reports flows at %v", early)
	}
}

func TestTakeBetterRoutesKeepsTheSourcesRouteWhole(t *testing.T) {
	prefix, first, second := netip.MustParsePrefix("10.0.0.0/8"), &schemas.Attributes{MED: 1}, &schemas.Attributes{MED: 2}

	var flow schemas.Flow
	if takeBetterRoutes(&flow, &schemas.Flow{SrcPrefix: prefix, SrcAttributes: second}, false); flow.SrcAttributes != second {
		t.Errorf("a source that gained a route has the attributes %v", flow.SrcAttributes)
	}

	flow = schemas.Flow{SrcPrefix: prefix, SrcAttributes: first}
	if takeBetterRoutes(&flow, &schemas.Flow{SrcPrefix: prefix, SrcAttributes: second, RouteSource: schemas.RouteRouter}, false); flow.SrcAttributes != first {
		t.Errorf("a source that kept its route has the attributes %v", flow.SrcAttributes)
	}
}
