package enrich

import (
	"net/netip"
	"testing"

	"github.com/weirflow/weir/schemas"
)

var (
	addr   = netip.MustParseAddr
	prefix = netip.MustParsePrefix
	router = schemas.ExporterID{Site: "ams", Addr: addr("192.0.2.1")}
)

type fixedSource struct {
	knowledge *Knowledge
	unlisted  int
}

func (s *fixedSource) Knowledge() *Knowledge { return s.knowledge }

func (s *fixedSource) Seen(_ schemas.ExporterID, unlistedInterface bool) {
	if unlistedInterface {
		s.unlisted++
	}
}

func inventories(list ...*Inventory) func(schemas.ExporterID) []*Inventory {
	return func(id schemas.ExporterID) []*Inventory {
		if id != router {
			return nil
		}
		return list
	}
}

// run enriches one flow, with route standing in for the RIB.
func run(e *Enricher, f schemas.Flow, route ...func(*schemas.Flow)) schemas.Flow {
	if !f.Exporter.IsValid() {
		f.Site, f.Exporter = router.Site, router.Addr
	}
	flows := []schemas.Flow{f}
	e.Before(flows)
	for _, lookup := range route {
		lookup(&flows[0])
	}
	e.After(flows)
	return flows[0]
}

func enricherOf(k *Knowledge) *Enricher { return NewEnricher(&fixedSource{knowledge: k}) }

func TestInventoryOrderDecidesEachValue(t *testing.T) {
	static := &Inventory{Exporter: schemas.ExporterInfo{Role: "edge"}, Interfaces: map[uint32]schemas.Interface{7: {Description: "static"}}}
	polled := &Inventory{Exporter: schemas.ExporterInfo{Name: "polled"}, Interfaces: map[uint32]schemas.Interface{7: {Name: "polled", Description: "polled", Speed: 100}}}
	e := enricherOf(&Knowledge{Inventories: inventories(static, &Inventory{FromFlows: true}, polled)})
	if f := run(e, schemas.Flow{InIf: 7}); f.InInterface.Name != "polled" || f.ExporterInfo.Name != "polled" {
		t.Errorf("before options records: %+v, %+v", f.InInterface, f.ExporterInfo)
	}
	f := run(e, schemas.Flow{
		InIf: 7, InInterface: &schemas.Interface{Name: "options", Description: "options"}, ExporterInfo: &schemas.ExporterInfo{Name: "options"},
	})
	if want := (schemas.Interface{Name: "options", Description: "static", Speed: 100}); *f.InInterface != want {
		t.Errorf("interface %+v, want %+v", *f.InInterface, want)
	}
	if want := (schemas.ExporterInfo{Name: "options", Role: "edge"}); *f.ExporterInfo != want {
		t.Errorf("exporter %+v, want %+v", *f.ExporterInfo, want)
	}
	if other := run(e, schemas.Flow{Site: "fra", Exporter: router.Addr, InIf: 7}); other.InInterface != nil || other.ExporterInfo.Name != "" {
		t.Errorf("the same address at another site got %+v, %+v", other.InInterface, other.ExporterInfo)
	}
}

func TestUnlistedInterfaceKeepsItsFlowAndIsReportedOnce(t *testing.T) {
	source := &fixedSource{knowledge: &Knowledge{Inventories: inventories(&Inventory{})}}
	e := NewEnricher(source)
	for range 3 {
		if f := run(e, schemas.Flow{InIf: 900, Bytes: 5}); f.InIf != 900 || f.Bytes != 5 || f.InInterface != nil {
			t.Fatalf("got %+v", f)
		}
	}
	if source.unlisted != 1 {
		t.Errorf("reported %d times", source.unlisted)
	}
}

func TestInterfaceIsClassifiedOnceUntilItsInventoryChanges(t *testing.T) {
	classifier, err := NewClassifier(nil, []InterfaceRule{{When: "interface.name matches `.*`", Provider: "$0"}})
	if err != nil {
		t.Fatal(err)
	}
	named := func(name string) *Knowledge {
		return &Knowledge{Classifier: classifier, Inventories: inventories(&Inventory{Interfaces: map[uint32]schemas.Interface{1: {Name: name}}})}
	}
	source := &fixedSource{knowledge: named("old")}
	e := NewEnricher(source)
	first := run(e, schemas.Flow{InIf: 1}).InInterface
	source.knowledge = new(*source.knowledge)
	if again := run(e, schemas.Flow{OutIf: 1}).OutInterface; again != first {
		t.Error("a snapshot with the same inventories made a new interface")
	}
	source.knowledge = named("new")
	if changed := run(e, schemas.Flow{InIf: 1}).InInterface; changed.Provider != "new" || first.Provider != "old" {
		t.Errorf("now %+v, and the first became %+v", changed, first)
	}
}

func TestASOrder(t *testing.T) {
	const route, flow, networks, geoip = schemas.RouteRouter, schemas.RouteFlow, schemas.RouteNetworks, schemas.RouteGeoIP
	k := Knowledge{
		Networks: NewNetworks([]NetworkEntry{{Prefix: prefix("10.1.0.0/16"), ASN: 3}}),
		Geo:      loadGeo(t, buildMMDB(t, map[string]record{"10.0.0.0/8": {"asn": text("AS4")}})),
	}
	type order = []schemas.RouteSource
	for _, tc := range []struct {
		order           order
		addr            string
		routeAS, flowAS uint32
		want            uint32
		source          schemas.RouteSource
	}{
		{order{route, flow, networks, geoip}, "10.1.0.1", 1, 2, 1, route},
		{order{route, flow, networks, geoip}, "10.1.0.1", 0, 2, 2, flow},
		{order{route, flow, networks, geoip}, "10.1.0.1", 0, 0, 3, networks},
		{order{route, flow, networks, geoip}, "10.2.0.1", 0, 0, 4, geoip},
		{order{route, flow, networks, geoip}, "11.0.0.1", 0, 0, 0, schemas.RouteNone},
		{order{flow, route}, "10.1.0.1", 1, 2, 2, route},
		{order{geoip, flow}, "10.1.0.1", 0, 2, 4, geoip},
		{order{geoip, flow}, "11.0.0.1", 0, 2, 2, flow},
		{order{route}, "10.1.0.1", 0, 2, 0, schemas.RouteNone},
	} {
		k.ASOrder = tc.order
		f := schemas.Flow{SrcAddr: addr(tc.addr), DstAddr: addr(tc.addr), SrcAS: tc.flowAS, DstAS: tc.flowAS}
		f = run(enricherOf(&k), f, func(f *schemas.Flow) {
			if tc.routeAS != 0 {
				f.SrcAS, f.DstAS, f.RouteSource = tc.routeAS, tc.routeAS, route
			}
		})
		if f.SrcAS != tc.want || f.DstAS != tc.want || f.RouteSource != tc.source {
			t.Errorf("%+v: got AS %d and %d from %v", tc, f.SrcAS, f.DstAS, f.RouteSource)
		}
	}
}

func TestTruncationComesAfterLookups(t *testing.T) {
	networks := NewNetworks([]NetworkEntry{{Prefix: prefix("10.1.2.3/32"), Network: schemas.Network{Name: "host"}}})
	f := run(enricherOf(&Knowledge{Networks: networks, IPv4Bits: 24, IPv6Bits: 48}), schemas.Flow{
		SrcAddr: addr("10.1.2.3"), SrcPrefix: prefix("10.1.2.3/32"), SrcAddrNAT: addr("198.51.100.9"),
		DstAddr: addr("2001:db8:1:2::3"), DstPrefix: prefix("2001:db8::/32"),
	})
	if f.SrcAddr != addr("10.1.2.0") || f.SrcPrefix != prefix("10.1.2.0/24") || f.SrcAddrNAT != addr("198.51.100.0") ||
		f.DstAddr != addr("2001:db8:1::") || f.DstPrefix != prefix("2001:db8::/32") || f.DstAddrNAT.IsValid() || f.SrcNetwork.Name != "host" {
		t.Errorf("got %+v", f)
	}
}

func TestTruncationLeavesNoCopyOfAnAddress(t *testing.T) {
	e := enricherOf(&Knowledge{IPv4Bits: 24, CustomAddresses: []int{1}})
	datagram := []byte{10, 1, 2, 3}
	f := run(e, schemas.Flow{
		DstAddr: addr("10.1.2.3"), NextHop: addr("10.1.2.3"), Custom: []schemas.CustomValue{{Bytes: datagram}, {Bytes: datagram}},
	})
	if f.NextHop != addr("10.1.2.0") || string(f.Custom[1].Bytes) != "\x0a\x01\x02\x00" || f.Custom[0].Bytes[3] != 3 {
		t.Errorf("next hop %v, custom values %v", f.NextHop, f.Custom)
	}
	if f := run(e, schemas.Flow{DstAddr: addr("10.1.2.3"), NextHop: addr("192.0.2.1")}); f.NextHop != addr("192.0.2.1") {
		t.Errorf("a router's address became %v", f.NextHop)
	}
}

func TestEnricherDoesNotAllocate(t *testing.T) {
	e := enricherOf(&Knowledge{
		Inventories: inventories(&Inventory{Interfaces: map[uint32]schemas.Interface{1: {Name: "a"}}}),
		Networks:    NewNetworks([]NetworkEntry{{Prefix: prefix("10.0.0.0/25"), ASN: 3}}),
		Geo:         loadGeo(t, buildMMDB(t, map[string]record{"2001:db8::/32": {"country": text("NL")}})),
		ASOrder:     []schemas.RouteSource{schemas.RouteGeoIP, schemas.RouteNetworks},
		IPv4Bits:    24,
	})
	flows := make([]schemas.Flow, 10)
	allocations := testing.AllocsPerRun(10, func() {
		for i := range flows {
			flows[i] = schemas.Flow{Site: router.Site, Exporter: router.Addr, InIf: 1, OutIf: 2, SrcAddr: addr("10.0.0.1"), DstAddr: addr("2001:db8::1")}
		}
		e.Before(flows)
		e.After(flows)
	})
	if f := flows[9]; allocations != 0 || f.InInterface.Name != "a" || f.SrcAS != 3 || f.DstPlace.Country != "NL" {
		t.Errorf("%v allocations, for %+v", allocations, f)
	}
}
