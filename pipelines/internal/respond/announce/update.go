package announce

import (
	"cmp"
	"net/netip"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/routes/bgpwire"
)

// localPref beats the usual 100, so that a blackhole wins over the same prefix's real route.
const localPref = 200

// route is one match of a rule, as BGP names it.
type route struct {
	family bgp.Family
	nlri   bgp.NLRI
}

// routeKey is equal for routes that a peer cannot tell apart.
type routeKey struct {
	family bgp.Family
	nlri   string
}

func (r route) key() routeKey {
	b, _ := r.nlri.Serialize() // Match.Check has bounded its length
	return routeKey{r.family, string(b)}
}

func familyOf(method mitigation.Method, is6 bool) bgp.Family {
	afi, safi := uint16(bgp.AFI_IP), uint8(bgp.SAFI_FLOW_SPEC_UNICAST)
	if is6 {
		afi = bgp.AFI_IP6
	}
	if method == mitigation.Blackhole {
		safi = bgp.SAFI_UNICAST
	}
	return bgp.NewFamily(afi, safi)
}

func routeOf(method mitigation.Method, m *mitigation.Match) route {
	family := familyOf(method, m.Is6())
	if method == mitigation.Blackhole {
		return route{family, prefix(m.Destination)}
	}
	nlri, _ := bgp.NewFlowSpecUnicast(family, components(m)) // the family is one that it takes
	return route{family, nlri}
}

func prefix(p netip.Prefix) *bgp.IPAddrPrefix {
	nlri, _ := bgp.NewIPAddrPrefix(p) // it is valid
	return nlri
}

// components encodes a match as in RFC 8955, section 4.2.2, and RFC 8956, section 3.
func components(m *mitigation.Match) (all []bgp.FlowSpecComponentInterface) {
	if p := m.Destination; p.Addr().Is4() {
		all = append(all, bgp.NewFlowSpecDestinationPrefix(prefix(p)))
	} else if p.IsValid() {
		all = append(all, bgp.NewFlowSpecDestinationPrefix6(prefix(p), 0))
	}
	if p := m.Source; p.Addr().Is4() {
		all = append(all, bgp.NewFlowSpecSourcePrefix(prefix(p)))
	} else if p.IsValid() {
		all = append(all, bgp.NewFlowSpecSourcePrefix6(prefix(p), 0))
	}
	items := map[bgp.BGPFlowSpecType][]*bgp.FlowSpecComponentItem{}
	add := func(kind bgp.BGPFlowSpecType, op uint8, values ...uint16) {
		for _, value := range values {
			items[kind] = append(items[kind], bgp.NewFlowSpecComponentItem(op, uint64(value)))
		}
	}
	if m.Proto != 0 {
		add(bgp.FLOW_SPEC_TYPE_IP_PROTO, bgp.DEC_NUM_OP_EQ, uint16(m.Proto))
	}
	add(bgp.FLOW_SPEC_TYPE_DST_PORT, bgp.DEC_NUM_OP_EQ, m.DstPorts...)
	add(bgp.FLOW_SPEC_TYPE_SRC_PORT, bgp.DEC_NUM_OP_EQ, m.SrcPorts...)
	noneOf := uint8(bgp.BITMASK_FLAG_OP_NOT)
	if m.FlagsSet != 0 {
		add(bgp.FLOW_SPEC_TYPE_TCP_FLAG, bgp.BITMASK_FLAG_OP_MATCH, uint16(m.FlagsSet))
		noneOf |= bgp.BITMASK_FLAG_OP_AND
	}
	if m.FlagsClear != 0 {
		add(bgp.FLOW_SPEC_TYPE_TCP_FLAG, noneOf, uint16(m.FlagsClear))
	}
	if m.MinSize != 0 {
		add(bgp.FLOW_SPEC_TYPE_PKT_LEN, bgp.DEC_NUM_OP_GT_EQ, m.MinSize)
	}
	if m.Fragments {
		add(bgp.FLOW_SPEC_TYPE_FRAGMENT, bgp.BITMASK_FLAG_OP_MATCH, bgp.FRAG_FLAG_IS)
	}
	for kind, list := range items { // NewFlowSpecUnicast sorts them
		all = append(all, bgp.NewFlowSpecComponent(kind, list))
	}
	return all
}

// announcement returns the UPDATE for a route. Its attributes are in the order of their types.
func (s *speaker) announcement(r route) []byte {
	var path []bgp.AsPathParamInterface
	if as := uint32(s.config.AS); !s.internal() && s.fourByteAS {
		path = append(path, bgp.NewAs4PathParam(bgp.BGP_ASPATH_ATTR_TYPE_SEQ, []uint32{as}))
	} else if !s.internal() {
		path = append(path, bgp.NewAsPathParam(bgp.BGP_ASPATH_ATTR_TYPE_SEQ, []uint16{uint16(as)}))
	}
	attributes := []bgp.PathAttributeInterface{bgp.NewPathAttributeOrigin(bgp.BGP_ORIGIN_ATTR_TYPE_IGP), bgp.NewPathAttributeAsPath(path)}
	nlri := []bgp.PathNLRI{{NLRI: r.nlri}}
	if r.family == bgp.RF_IPv4_UC {
		nextHop, _ := bgp.NewPathAttributeNextHop(cmp.Or(s.peer.NextHop, s.config.Blackhole.NextHop)) // the config's checks hold
		attributes = append(attributes, nextHop)
	}
	if s.internal() {
		attributes = append(attributes, bgp.NewPathAttributeLocalPref(localPref))
	}
	standard, large := s.communities(r.family)
	if len(standard) > 0 {
		attributes = append(attributes, bgp.NewPathAttributeCommunities(standard))
	}
	switch r.family {
	case bgp.RF_IPv4_UC:
	case bgp.RF_IPv6_UC:
		reach, _ := bgp.NewPathAttributeMpReachNLRI(r.family, nlri, cmp.Or(s.peer.NextHop6, s.config.Blackhole.NextHop6))
		attributes, nlri = append(attributes, reach), nil
	default:
		reach, _ := bgp.NewPathAttributeMpReachNLRI(r.family, nlri)
		discard := bgp.NewPathAttributeExtendedCommunities([]bgp.ExtendedCommunityInterface{bgp.NewTrafficRateExtended(0, 0)})
		attributes, nlri = append(attributes, reach, discard), nil
	}
	if len(large) > 0 {
		attributes = append(attributes, bgp.NewPathAttributeLargeCommunities(large))
	}
	return bgpwire.Serialize(bgp.NewBGPUpdateMessage(nil, attributes, nlri))
}

func (s *speaker) communities(family bgp.Family) (standard []uint32, large []*bgp.LargeCommunity) {
	var list []config.Community
	switch {
	case family.Safi() != bgp.SAFI_UNICAST:
		list = s.config.FlowSpec.Communities
	case len(s.peer.Communities) > 0:
		list = s.peer.Communities
	default:
		list = s.config.Blackhole.Communities
	}
	for _, c := range list {
		if parts := c.Parts(); len(parts) == 3 {
			large = append(large, bgp.NewLargeCommunity(parts[0], parts[1], parts[2]))
		} else {
			standard = append(standard, parts[0]<<16|parts[1])
		}
	}
	return standard, large
}

func withdrawal(r route) []byte {
	nlri := []bgp.PathNLRI{{NLRI: r.nlri}}
	if r.family == bgp.RF_IPv4_UC {
		return bgpwire.Serialize(bgp.NewBGPUpdateMessage(nlri, nil, nil))
	}
	unreach, _ := bgp.NewPathAttributeMpUnreachNLRI(r.family, nlri)
	return bgpwire.Serialize(bgp.NewBGPUpdateMessage(nil, []bgp.PathAttributeInterface{unreach}, nil))
}
