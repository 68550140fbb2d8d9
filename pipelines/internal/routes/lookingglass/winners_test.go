package lookingglass_test

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/routes/lookingglass"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/pipelines/internal/routes/routestest/archive"
	"github.com/weirflow/weir/schemas"
)

func TestLookingGlassGivesEachRouterItsWinnerInEachVRF(t *testing.T) {
	t.Parallel()
	const red, blue, remote, target = 64496<<32 | 1, 64496<<32 | 2, 64496<<32 | 3, 64496<<32 | 100
	a, edge, core := archive.New(t), rt.Session{Router: rt.Edge}, rt.Session{Router: rt.Core}
	in := func(rd schemas.RD, name string, u *schemas.RouteUpdate) *schemas.RouteUpdate {
		u.Peer.Type, u.Peer.RD, u.TableName = schemas.RDPeer, rd, name
		return u
	}
	backup := rt.Announce("10.0.0.0/8", 5)
	backup.Peer.Addr, backup.NextHop, backup.Attributes.LocalPref = netip.MustParseAddr("198.51.100.7"), netip.MustParseAddr("198.51.100.7"), 50
	a.Produce(
		edge.Open(rt.At(0)), edge.Record(rt.At(0), schemas.BMPMessages, routegen.AppendInitiation(nil, "edge.example.net")),
		core.Open(rt.At(0)), core.Record(rt.At(0), schemas.BMPMessages, routegen.AppendInitiation(nil, "core")),
		edge.Send(rt.At(10), rt.Announce("0.0.0.0/0", 1), in(red, "red", rt.About(schemas.PeerUp)), in(blue, "blue", rt.About(schemas.PeerUp)),
			in(red, "", rt.Announce("10.1.0.0/16", 2)), in(red, "", rt.Announce("172.16.0.0/12", 7)),
			rt.AnnounceVPN("20.0.0.0/8", 9, blue, target), rt.AnnounceVPN("10.1.0.0/16", 3, remote, target), rt.Announce("10.0.0.0/8", 6)),
		core.Send(rt.At(10), rt.Announce("10.0.0.0/8", 4), backup), core.Close(rt.At(50)), edge.Close(rt.At(100)))
	table := past(a, "10")
	// This exporter has no router.
	clickhousetest.Query(t, a.Store, fmt.Sprintf("INSERT INTO flows (time, site, exporter, exporter_name) VALUES (toDateTime(%d), 'far', '::ffff:192.0.2.9', 'switch')", rt.At(0).Time().Unix()))

	lookUp, addr := lookingglass.New(a.Env.Config, a.Store, nil), netip.MustParseAddr("10.1.2.3")
	for _, tc := range []struct {
		query routeview.Query
		want  string
	}{
		{routeview.Query{}, "edge.example.net:6 core:4 :6 edge.example.net/red:2 edge.example.net/blue:3 /64496:1:2 /64496:3:3"},
		{routeview.Query{ExporterName: "EDGE"}, "edge.example.net:6 edge.example.net/red:2 edge.example.net/blue:3"},
		{routeview.Query{VRF: "blue"}, "edge.example.net/blue:3"},
		{routeview.Query{VRF: "global"}, "edge.example.net:6 core:4 :6"},
		{routeview.Query{Exporter: rt.Core.Addr, NextHop: backup.NextHop}, "core:5"},
		{routeview.Query{ExporterName: "switch", VRF: "global"}, ":6"},
		{routeview.Query{ExporterName: "edge", Addr: netip.MustParseAddr("172.16.0.1")}, "edge.example.net/red:7 edge.example.net:1"},
	} {
		q := tc.query
		q.Addr, q.At = cmp.Or(q.Addr, addr), rt.At(60).Time()
		answer, err := lookUp(t.Context(), q)
		rt.Must(t, err)
		var got []string
		for _, w := range answer.Winners {
			got = append(got, fmt.Sprint(strings.TrimSuffix(w.RouterName+"/"+cmp.Or(w.VRF, w.RD), "/"), ":", w.Route.OriginAS))
			flows := []schemas.Flow{{Time: rt.At(60), Site: w.Site, Exporter: w.Router, DstAddr: q.Addr, NextHop: q.NextHop, InVRFName: w.VRF}}
			if w.VRF == "" {
				flows[0].InRD, _ = routeview.ParseRD(w.RD) // the global table's is empty
			}
			if table.NewReader().Enrich(flows); flows[0].DstAS != w.Route.OriginAS {
				t.Errorf("%s: its flow is in AS %d", got[len(got)-1], flows[0].DstAS)
			}
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%+v: the winners are %s, want %s", tc.query, got, tc.want)
		}
		for _, c := range answer.Candidates {
			won := slices.ContainsFunc(answer.Winners, func(w routeview.Winner) bool { return w.Route.OriginAS == c.OriginAS })
			if ended := c.SessionEnded.Equal(rt.At(50).Time()); c.Chosen != won || won != (len(c.ChosenFor) > 0) || ended != (c.Router == rt.Core.Addr) {
				t.Errorf("%+v: a route is %+v", tc.query, c)
			}
		}
	}
	for parameter, queries := range map[string][]routeview.Query{
		"exporter": {{ExporterName: "edg"}, {Exporter: netip.MustParseAddr("192.0.2.99")}, {ExporterName: "switch", Site: "default"}},
		"vrf":      {{VRF: "green"}},
	} {
		for _, q := range queries {
			q.Addr, q.At = addr, rt.At(60).Time()
			_, err := lookUp(t.Context(), q)
			if mistake, ok := errors.AsType[*routeview.QueryError](err); !ok || mistake.Parameter != parameter {
				t.Errorf("%+v gives %v", q, err)
			}
		}
	}
}
