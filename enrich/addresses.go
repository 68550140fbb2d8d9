package enrich

import (
	"net/netip"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// prefetchFlows is how many flows' addresses are prefetched together.
const prefetchFlows = 4

// queueAddresses notes the addresses of the i-th flow for After.
func (e *Enricher) queueAddresses(f *schemas.Flow, i int) {
	k := e.knowledge
	if k.Networks == nil && k.Geo == nil {
		return
	}
	e.addresses.Add(f.SrcAddr, 2*i)
	e.addresses.Add(f.DstAddr, 2*i+1)
	if (i+1)%prefetchFlows != 0 {
		return
	}
	if k.Networks != nil {
		k.Networks.index.Prefetch(&e.addresses, 2*prefetchFlows)
	}
	if k.Geo != nil {
		k.Geo.placeIndex.Prefetch(&e.addresses, 2*prefetchFlows)
	}
}

// After gives networks, places, AS numbers and the values of lookup tables to the flows that
// Before was last given, and then truncates their addresses. It is fastest on about a hundred flows.
func (e *Enricher) After(flows []schemas.Flow) {
	k, slots := e.knowledge, 2*len(flows)
	e.networks = slices.Grow(e.networks[:0], slots)[:slots]
	if k.Networks != nil {
		k.Networks.index.Lookup(&e.addresses, e.networks)
		if vrfs := k.Networks.vrfs; vrfs != nil {
			for i := range flows {
				f := &flows[i]
				e.networks[2*i] = vrfs.choose(f.SrcVRF(), f.SrcAddr, e.networks[2*i])
				e.networks[2*i+1] = vrfs.choose(f.DstVRF(), f.DstAddr, e.networks[2*i+1])
			}
		}
		for i := range flows {
			flows[i].SrcNetwork = element(k.Networks.networks, e.networks[2*i])
			flows[i].DstNetwork = element(k.Networks.networks, e.networks[2*i+1])
		}
	}
	if k.Geo != nil {
		e.places = slices.Grow(e.places[:0], slots)[:slots]
		k.Geo.placeIndex.Lookup(&e.addresses, e.places)
		for i := range flows {
			flows[i].SrcPlace = element(k.Geo.places, e.places[2*i])
			flows[i].DstPlace = element(k.Geo.places, e.places[2*i+1])
		}
	}
	e.chooseASs(flows)
	if len(k.Lookups) > 0 {
		e.applyLookups(flows)
	}
	if (k.IPv4Bits > 0 && k.IPv4Bits < 32) || (k.IPv6Bits > 0 && k.IPv6Bits < 128) {
		e.truncated = e.truncated[:0]
		for i := range flows {
			k.truncate(&flows[i])
			e.truncateCustom(flows[i].Custom)
		}
	}
}

// element returns the value that an index numbers from 1. It only works out an
// address, so it costs no cache miss.
func element[T any](values []T, id uint32) *T {
	if id == 0 {
		return nil
	}
	return &values[id-1]
}

// chooseASs first gives each address the best AS number that is at hand. Then
// it looks up, together, the addresses for which GeoIP's would be better.
func (e *Enricher) chooseASs(flows []schemas.Flow) {
	e.addresses.Reset()
	for i := range flows {
		f := &flows[i]
		var source schemas.RouteSource
		f.SrcAS, _ = e.chooseAS(&f.SrcAddr, f.SrcAS, 2*i)
		f.DstAS, source = e.chooseAS(&f.DstAddr, f.DstAS, 2*i+1)
		setRouteSource(f, source)
	}
	geo := e.knowledge.Geo
	if geo == nil {
		return
	}
	e.geoASs = slices.Grow(e.geoASs[:0], 2*len(flows))[:2*len(flows)]
	geo.asIndex.Lookup(&e.addresses, e.geoASs)
	for slot, id := range e.geoASs {
		switch f := &flows[slot/2]; {
		case id == 0:
		case slot%2 == 0:
			f.SrcAS = geo.asns[id-1]
		default:
			f.DstAS = geo.asns[id-1]
			setRouteSource(f, schemas.RouteGeoIP)
		}
	}
}

func (e *Enricher) chooseAS(addr *netip.Addr, routeAS uint32, slot int) (uint32, schemas.RouteSource) {
	k := e.knowledge
	for _, source := range k.ASOrder {
		var asn uint32
		switch {
		case source == schemas.RouteRouter:
			asn = routeAS
		case source == schemas.RouteFlow:
			asn = e.flowAS[slot]
		case source == schemas.RouteNetworks && k.Networks != nil && e.networks[slot] != 0:
			asn = k.Networks.asns[e.networks[slot]-1]
		case source == schemas.RouteGeoIP && k.Geo != nil:
			e.addresses.Add(*addr, slot)
		}
		if asn != 0 {
			return asn, source
		}
	}
	return 0, schemas.RouteNone
}

// setRouteSource records where the destination's AS came from, for a flow that has no router's route.
func setRouteSource(f *schemas.Flow, source schemas.RouteSource) {
	routed := f.RouteSource == schemas.RouteRouter || f.RouteSource == schemas.RouteOtherRouter
	if !routed && source != schemas.RouteNone {
		f.RouteSource = source
	}
}
