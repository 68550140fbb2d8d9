package bgpmsg

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weirflow/weir/schemas"
)

const (
	defaultLocalPref = 100
	unusedFlags      = 0x0f
)

// attributes is what one UPDATE's path attributes say.
type attributes struct {
	kept           *schemas.Attributes
	nextHop        netip.Addr
	reach, unreach []byte // the values of the multiprotocol attributes
	prefixSID      bool
	vxlan          bool

	// The AS path is put together once all of these are known.
	path, path4, aggregator []byte
	aggregator4             bool
}

func (a *attributes) decode(b []byte, twoByteAS bool) error {
	*a = attributes{kept: &schemas.Attributes{LocalPref: defaultLocalPref, Origin: bgp.BGP_ORIGIN_ATTR_TYPE_INCOMPLETE}}
	var seen [256]bool
	for len(b) > 0 {
		whole, value, err := nextAttribute(b)
		if err != nil {
			return err
		}
		b = b[len(whole):]
		kind := bgp.BGPAttrType(whole[1])
		if seen[kind] { // RFC 7606, section 3 (g)
			if kind == bgp.BGP_ATTR_TYPE_MP_REACH_NLRI || kind == bgp.BGP_ATTR_TYPE_MP_UNREACH_NLRI {
				return fmt.Errorf("attribute %d comes twice", kind)
			}
			continue
		}
		seen[kind] = true
		if whole[0]&unusedFlags != 0 { // RFC 4271 has them ignored, and gobgp refuses them
			whole = append([]byte{whole[0] &^ unusedFlags}, whole[1:]...)
		}
		if err := a.take(kind, whole, value); err != nil {
			return fmt.Errorf("attribute %d: %w", kind, err)
		}
	}
	return a.decodePath(twoByteAS)
}

func nextAttribute(b []byte) (whole, value []byte, err error) {
	width := 1
	if bgp.BGPAttrFlag(b[0])&bgp.BGP_ATTR_FLAG_EXTENDED_LENGTH != 0 {
		width = 2
	}
	value, rest, ok := cut(b[min(2, len(b)):], width)
	if !ok {
		return nil, nil, errors.New("an attribute overruns the path attributes")
	}
	return b[:len(b)-len(rest)], value, nil
}

func (a *attributes) take(kind bgp.BGPAttrType, whole, value []byte) (err error) {
	switch kind {
	case bgp.BGP_ATTR_TYPE_ORIGIN:
		var p bgp.PathAttributeOrigin
		err = p.DecodeFromBytes(whole)
		a.kept.Origin = p.Value
	case bgp.BGP_ATTR_TYPE_NEXT_HOP:
		var p bgp.PathAttributeNextHop
		err = p.DecodeFromBytes(whole)
		a.nextHop = p.Value.Unmap()
	case bgp.BGP_ATTR_TYPE_MULTI_EXIT_DISC:
		var p bgp.PathAttributeMultiExitDisc
		err = p.DecodeFromBytes(whole)
		a.kept.MED = p.Value
	case bgp.BGP_ATTR_TYPE_LOCAL_PREF:
		var p bgp.PathAttributeLocalPref
		err = p.DecodeFromBytes(whole)
		a.kept.LocalPref = p.Value
	case bgp.BGP_ATTR_TYPE_COMMUNITIES:
		var p bgp.PathAttributeCommunities
		err = p.DecodeFromBytes(whole)
		a.kept.Communities = slices.Grow(a.kept.Communities, len(p.Value))
		for _, c := range p.Value {
			a.kept.Communities = append(a.kept.Communities, schemas.Community(c))
		}
	case bgp.BGP_ATTR_TYPE_LARGE_COMMUNITY:
		var p bgp.PathAttributeLargeCommunities
		err = p.DecodeFromBytes(whole)
		for _, c := range p.Values {
			a.kept.LargeCommunities = append(a.kept.LargeCommunities,
				schemas.LargeCommunity{Global: c.ASN, Local1: c.LocalData1, Local2: c.LocalData2})
		}
	case bgp.BGP_ATTR_TYPE_AS_PATH:
		a.path = whole
	case bgp.BGP_ATTR_TYPE_AS4_PATH:
		a.path4 = whole
	case bgp.BGP_ATTR_TYPE_AGGREGATOR:
		a.aggregator = value
	case bgp.BGP_ATTR_TYPE_AS4_AGGREGATOR:
		a.aggregator4 = true
	case bgp.BGP_ATTR_TYPE_MP_REACH_NLRI:
		a.reach = value
	case bgp.BGP_ATTR_TYPE_MP_UNREACH_NLRI:
		a.unreach = value
	case bgp.BGP_ATTR_TYPE_PREFIX_SID:
		a.prefixSID = true
	case bgp.BGP_ATTR_TYPE_EXTENDED_COMMUNITIES:
		for c := range slices.Chunk(value, 8) {
			a.vxlan = a.vxlan || string(c) == vxlanEncapsulation
		}
	default: // Weir keeps no other attribute
	}
	return err
}

// vxlanEncapsulation is the extended community of RFC 8365, section 5.1.3.
const vxlanEncapsulation = "\x03\x0c\x00\x00\x00\x00\x00\x08"

type segments = []bgp.AsPathParamInterface

func (a *attributes) decodePath(twoByteAS bool) error {
	if a.path == nil {
		return nil
	}
	path, err := decodeSegments(a.path, twoByteAS)
	if err != nil { // routers pass on a two-byte peer's path without flagging it, and the reverse
		twoByteAS = !twoByteAS
		var otherErr error
		if path, otherErr = decodeSegments(a.path, twoByteAS); otherErr != nil {
			return fmt.Errorf("AS_PATH: %w", err)
		}
	}
	if twoByteAS {
		path = a.withAS4Path(path)
	}
	for _, s := range path {
		a.kept.ASPath = append(a.kept.ASPath, s.GetAS()...)
	}
	a.kept.PathLength = uint16(pathLength(path))
	return nil
}

var twoByteOption = []*bgp.MarshallingOption{{Use2ByteAS: true}}

func decodeSegments(whole []byte, twoByteAS bool) (segments, error) {
	var options []*bgp.MarshallingOption
	if twoByteAS {
		options = twoByteOption
	}
	var p bgp.PathAttributeAsPath
	err := p.DecodeFromBytes(whole, options...)
	return p.Value, err
}

// withAS4Path restores four-byte AS numbers as RFC 6793, section 4.2.3, says.
func (a *attributes) withAS4Path(path segments) segments {
	var p bgp.PathAttributeAs4Path
	aggregatedSince := a.aggregator4 && len(a.aggregator) == 6 && binary.BigEndian.Uint16(a.aggregator) != bgp.AS_TRANS
	if a.path4 == nil || aggregatedSince || p.DecodeFromBytes(a.path4) != nil {
		return path
	}
	var head, tail segments
	for _, s := range p.Value {
		if s.ASLen() > 0 { // a confederation has no place in AS4_PATH
			tail = append(tail, s)
		}
	}
	missing := pathLength(path) - pathLength(tail)
	if missing < 0 {
		return path
	}
	for _, s := range path {
		if s.ASLen() > missing {
			if missing > 0 {
				head = append(head, bgp.NewAs4PathParam(s.GetType(), s.GetAS()[:missing]))
			}
			break
		}
		head, missing = append(head, s), missing-s.ASLen()
	}
	return append(head, tail...)
}

func pathLength(path segments) (n int) {
	for _, s := range path {
		n += s.ASLen()
	}
	return n
}
