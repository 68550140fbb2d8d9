package bgpmsg

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weirflow/weir/schemas"
)

const defaultLocalPref = 100

// attributes is what one UPDATE's path attributes say.
type attributes struct {
	kept          *schemas.Attributes
	nextHop       netip.Addr
	targets       []schemas.RouteTarget
	confederation []uint32
	prefixSID     bool
	vxlan         bool

	// fault is why the routes must be treated as withdrawn (RFC 7606).
	fault error

	values [256][]byte // by type, of the first attribute of each; nil if absent
	flags  [256]bgp.BGPAttrFlag
	types  []bgp.BGPAttrType // those present, in their order
}

func (a *attributes) reach() []byte   { return a.values[bgp.BGP_ATTR_TYPE_MP_REACH_NLRI] }
func (a *attributes) unreach() []byte { return a.values[bgp.BGP_ATTR_TYPE_MP_UNREACH_NLRI] }

// decode reads the path attributes of an UPDATE, which may have routes outside
// MP_REACH_NLRI. An error means that its routes cannot be told.
func (a *attributes) decode(b []byte, enc Encoding, plainRoutes bool) error {
	for _, kind := range a.types {
		a.values[kind] = nil
	}
	a.kept = &schemas.Attributes{LocalPref: defaultLocalPref, Origin: bgp.BGP_ORIGIN_ATTR_TYPE_INCOMPLETE}
	a.types, a.targets, a.confederation = a.types[:0], a.targets[:0], a.confederation[:0]
	a.nextHop, a.prefixSID, a.vxlan = netip.Addr{}, false, false
	if err := a.split(b); err != nil {
		return err
	}
	a.fault = cmp.Or(a.fault, a.decodePath(enc))
	// A peer in another member AS of our confederation counts as internal (RFC 5065).
	external := enc.External && len(a.confederation) == 0
	for _, kind := range a.types {
		if kind == bgp.BGP_ATTR_TYPE_NEXT_HOP && !plainRoutes { // RFC 4760, section 3
			continue
		}
		if external && rules[kind].internal {
			continue
		}
		if err := check(kind, a.flags[kind], a.values[kind], enc.Installed); err != nil {
			a.fault = cmp.Or(a.fault, err)
		} else {
			a.take(kind, a.values[kind])
		}
	}
	if !enc.Installed && (plainRoutes || a.reach() != nil) {
		a.fault = cmp.Or(a.fault, a.missing(plainRoutes))
	}
	return nil
}

// split finds the attributes' values.
func (a *attributes) split(b []byte) error {
	for a.fault = nil; len(b) > 0; {
		flags, width := bgp.BGPAttrFlag(b[0]), 1
		if flags&bgp.BGP_ATTR_FLAG_EXTENDED_LENGTH != 0 {
			width = 2
		}
		value, rest, ok := cut(b[min(2, len(b)):], width)
		if !ok { // RFC 7606, section 4
			a.fault = errors.New("an attribute overruns the path attributes")
			return nil
		}
		switch kind := bgp.BGPAttrType(b[1]); { // section 3 (g)
		case a.values[kind] == nil:
			a.values[kind], a.flags[kind], a.types = value, flags, append(a.types, kind)
		case kind == bgp.BGP_ATTR_TYPE_MP_REACH_NLRI || kind == bgp.BGP_ATTR_TYPE_MP_UNREACH_NLRI:
			return fmt.Errorf("%s comes twice", rules[kind].name)
		}
		b = rest
	}
	return nil
}

// missing names a mandatory attribute that is absent (RFC 7606, section 3 (d)).
func (a *attributes) missing(plainRoutes bool) error {
	for _, kind := range [...]bgp.BGPAttrType{bgp.BGP_ATTR_TYPE_ORIGIN, bgp.BGP_ATTR_TYPE_AS_PATH, bgp.BGP_ATTR_TYPE_NEXT_HOP} {
		if a.values[kind] == nil && (plainRoutes || kind != bgp.BGP_ATTR_TYPE_NEXT_HOP) {
			return fmt.Errorf("%s is missing", rules[kind].name)
		}
	}
	return nil
}

// take keeps an attribute that has passed check.
func (a *attributes) take(kind bgp.BGPAttrType, value []byte) {
	word := binary.BigEndian.Uint32
	switch kind {
	case bgp.BGP_ATTR_TYPE_ORIGIN:
		a.kept.Origin = value[0]
	case bgp.BGP_ATTR_TYPE_NEXT_HOP:
		a.nextHop, _ = parseNextHop(value)
	case bgp.BGP_ATTR_TYPE_MULTI_EXIT_DISC:
		a.kept.MED = word(value)
	case bgp.BGP_ATTR_TYPE_LOCAL_PREF:
		a.kept.LocalPref = word(value)
	case bgp.BGP_ATTR_TYPE_COMMUNITIES:
		a.kept.Communities = slices.Grow(a.kept.Communities, len(value)/4)
		for c := range slices.Chunk(value, 4) {
			a.kept.Communities = append(a.kept.Communities, schemas.Community(word(c)))
		}
	case bgp.BGP_ATTR_TYPE_LARGE_COMMUNITY:
		for c := range slices.Chunk(value, 12) {
			large := schemas.LargeCommunity{Global: word(c), Local1: word(c[4:]), Local2: word(c[8:])}
			if !slices.Contains(a.kept.LargeCommunities, large) { // RFC 8092, section 3
				a.kept.LargeCommunities = append(a.kept.LargeCommunities, large)
			}
		}
	case bgp.BGP_ATTR_TYPE_EXTENDED_COMMUNITIES:
		a.takeExtended(value)
	case bgp.BGP_ATTR_TYPE_PREFIX_SID:
		a.prefixSID = true
	default: // Weir keeps no other attribute
	}
}

func (a *attributes) takeExtended(b []byte) {
	const (
		vxlanEncapsulation = 0x030c_0000_0000_0008 // RFC 8365, section 5.1.3
		routeTarget        = 2                     // the subtype, in the three types that distinguishers have too
	)
	for ; len(b) >= 8; b = b[8:] {
		c := binary.BigEndian.Uint64(b)
		a.vxlan = a.vxlan || c == vxlanEncapsulation
		if b[0] <= 2 && b[1] == routeTarget {
			a.targets = append(a.targets, schemas.RouteTarget(schemas.RD(uint64(b[0])<<48|c<<16>>16).Canonical()))
		}
	}
	slices.Sort(a.targets)
	a.targets = slices.Compact(a.targets)
}
