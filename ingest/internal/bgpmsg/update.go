// Package bgpmsg turns the BGP messages inside BMP and MRT into route updates.
//
// It walks the framing itself and has gobgp decode AS paths and prefixes.
// Handing gobgp a whole message would lose its routes to a family that Weir has
// no use for, or to a router that does not follow the RFCs in what it reports.
package bgpmsg

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weirflow/weir/schemas"
)

const headerLen = 19 // marker(16) length(2) type(1)

// The types of BGP message that matter here.
const (
	TypeOpen   = bgp.BGP_MSG_OPEN
	TypeUpdate = bgp.BGP_MSG_UPDATE
)

var marker = bytes.Repeat([]byte{0xff}, 16)

// IsMessage reports whether b starts like a BGP message.
func IsMessage(b []byte) bool { return len(b) >= headerLen && bytes.HasPrefix(b, marker) }

// Next splits the first BGP message off b.
func Next(b []byte) (kind uint8, body, rest []byte, err error) {
	if !IsMessage(b) {
		return 0, nil, nil, errors.New("no BGP header where one is due")
	}
	n := int(binary.BigEndian.Uint16(b[16:]))
	if n < headerLen || n > len(b) {
		return 0, nil, nil, fmt.Errorf("the BGP message claims %d of %d bytes", n, len(b))
	}
	return b[18], b[headerLen:n], b[n:], nil
}

// Encoding is what a BGP session agreed on, as far as parsing depends on it.
type Encoding struct {
	TwoByteAS bool
	PathIDs   Families
	Fixed     bool // never try the opposite of PathIDs

	// External says that the UPDATE is as an eBGP peer sent it, before any policy.
	External bool
	// Installed says that the router wrote the routes out of a table of its own.
	// It has them, whatever RFC 7606 would make of their attributes.
	Installed bool
	// PrependedAS is one that the router puts first in the path of each route without a LOCAL_PREF.
	PrependedAS uint32
	// PrependedTo stands in where that AS is unknown. It is the peer's AS, and
	// another one just before it at the start of a path is the router's.
	PrependedTo uint32
}

// Update is a decoded UPDATE. Reusing one reuses its memory.
type Update struct {
	Retried     Families // these parsed only with the opposite ADD-PATH encoding
	Unsupported bool     // it held routes of a family that Weir does not read
	Fault       error    // why its routes were treated as withdrawn (RFC 7606)

	sections [4]section
	n        int
	attrs    attributes
}

// section is the routes that one UPDATE withdraws or announces in one family.
type section struct {
	action  schemas.Action
	family  schemas.Family
	nextHop netip.Addr
	routes  []schemas.NLRI
}

// Decode reads the body of an UPDATE. After an error u holds no routes.
func (u *Update) Decode(body []byte, enc Encoding) (err error) {
	u.n, u.Retried, u.Unsupported, u.Fault = 0, 0, false, nil
	defer func() {
		if err != nil {
			u.n, u.Retried, u.Fault = 0, 0, nil
		}
	}()
	defer recoverAsError(&err)
	withdrawn, body, ok := cut(body, 2)
	if !ok {
		return errors.New("the withdrawn routes overrun the UPDATE")
	}
	attrs, announced, ok := cut(body, 2)
	if !ok {
		return errors.New("the path attributes overrun the UPDATE")
	}
	if len(withdrawn)+len(attrs)+len(announced) == 0 {
		u.add(schemas.EndOfRIB, schemas.IPv4Unicast, netip.Addr{})
		return nil
	}
	if err := u.attrs.decode(attrs, enc, len(announced) > 0); err != nil {
		return err
	}
	err = errors.Join(
		u.addRoutes(schemas.Withdraw, schemas.IPv4Unicast, netip.Addr{}, withdrawn, enc),
		u.addUnreach(len(withdrawn)+len(announced) == 0 && u.attrs.reach() == nil && u.attrs.fault == nil, enc),
		u.addRoutes(schemas.Announce, schemas.IPv4Unicast, u.attrs.nextHop, announced, enc),
		u.addReach(enc),
	)
	if u.Fault = u.attrs.fault; err != nil || u.Fault == nil {
		return err
	}
	if u.n == 0 && !u.Unsupported {
		return u.Fault // it hides the routes, if there are any
	}
	for i := range u.n {
		u.sections[i].action, u.sections[i].nextHop = schemas.Withdraw, netip.Addr{}
	}
	return nil
}

func (u *Update) addUnreach(alone bool, enc Encoding) error {
	b := u.attrs.unreach()
	if b == nil {
		return nil
	}
	if len(b) < 3 {
		return errors.New("MP_UNREACH_NLRI is cut off")
	}
	switch family := FamilyOf(binary.BigEndian.Uint16(b), b[2]); {
	case family == 0:
		u.Unsupported = u.Unsupported || len(b) > 3
	case len(b) == 3 && alone:
		u.add(schemas.EndOfRIB, family, netip.Addr{})
	default:
		return u.addRoutes(schemas.Withdraw, family, netip.Addr{}, b[3:], enc)
	}
	return nil
}

func (u *Update) addReach(enc Encoding) error {
	b := u.attrs.reach()
	if b == nil {
		return nil
	}
	if len(b) < 5 || len(b) < 5+int(b[3]) { // AFI(2) SAFI(1) length(1) next hop, reserved(1)
		return errors.New("MP_REACH_NLRI is cut off")
	}
	family := FamilyOf(binary.BigEndian.Uint16(b), b[2])
	if family == 0 {
		u.Unsupported = true
		return nil
	}
	end := 4 + int(b[3])
	nextHop, err := parseNextHop(b[4:end])
	if err == nil && !enc.Installed && !nextHop.IsValid() {
		err = errors.New("MP_REACH_NLRI has no next hop")
	}
	u.attrs.fault = cmp.Or(u.attrs.fault, err)
	return u.addRoutes(schemas.Announce, family, nextHop, b[end+1:], enc)
}

func (u *Update) add(action schemas.Action, family schemas.Family, nextHop netip.Addr) *section {
	s := &u.sections[u.n]
	u.n++
	*s = section{action: action, family: family, nextHop: nextHop, routes: s.routes[:0]}
	return s
}

// addRoutes reads a list of prefixes. Some routers send path identifiers that
// they never announced, and some the reverse, so a list that makes no sense
// gets a second reading.
func (u *Update) addRoutes(action schemas.Action, family schemas.Family, nextHop netip.Addr, b []byte, enc Encoding) error {
	if len(b) == 0 {
		return nil
	}
	s := u.add(action, family, nextHop)
	format := nlriFormat{
		family:   family,
		pathIDs:  enc.PathIDs.Has(family),
		oneLabel: action == schemas.Withdraw || u.attrs.prefixSID,
		vni:      u.attrs.vxlan,
	}
	routes, err := format.appendAll(s.routes, b)
	if err != nil && !enc.Fixed {
		format.pathIDs, format.guess = !format.pathIDs, true
		if other, otherErr := format.appendAll(s.routes, b); otherErr == nil {
			routes, err = other, nil
			u.Retried = u.Retried.With(family)
		}
	}
	if err != nil {
		return fmt.Errorf("%v routes: %w", family, err)
	}
	s.routes = routes
	return nil
}

// DecodeEntry reads one route of an MRT table dump, from its attributes.
func (u *Update) DecodeEntry(family schemas.Family, route schemas.NLRI, attrs []byte, twoByteAS bool) (err error) {
	u.n = 0
	defer recoverAsError(&err)
	if err := u.attrs.decode(attrs, Encoding{TwoByteAS: twoByteAS, Installed: true}, true); err != nil || u.attrs.fault != nil {
		return cmp.Or(err, u.attrs.fault)
	}
	nextHop := u.attrs.nextHop
	if b := u.attrs.reach(); len(b) > 0 && (family != schemas.IPv4Unicast || !nextHop.IsValid()) {
		// RFC 6396 keeps only the next hop and its length. Many writers keep the whole attribute.
		if int(b[0]) != len(b)-1 && len(b) > 3 {
			b = b[3:]
		}
		if len(b) <= int(b[0]) {
			return errors.New("MP_REACH_NLRI is cut off")
		}
		if nextHop, err = parseNextHop(b[1 : 1+int(b[0])]); err != nil {
			return err
		}
	}
	s := u.add(schemas.Announce, family, nextHop)
	s.routes = append(s.routes, route)
	return nil
}

// Emit completes out, whose time, peer and view are set, for each change in
// turn. Withdrawals come first.
func (u *Update) Emit(out *schemas.RouteUpdate, emit func(*schemas.RouteUpdate)) {
	for i := range u.n {
		s := &u.sections[i]
		if s.action != schemas.EndOfRIB && len(s.routes) == 0 {
			continue // EVPN routes of other types only
		}
		out.Action, out.Family, out.Routes, out.NextHop = s.action, s.family, s.routes, s.nextHop
		out.Attributes, out.RouteTargets, out.ConfederationPath = nil, nil, nil
		if s.action == schemas.Announce {
			out.Attributes, out.RouteTargets, out.ConfederationPath = u.attrs.kept, u.attrs.targets, u.attrs.confederation
		}
		emit(out)
	}
}

// parseNextHop returns the global address of a next hop, or the link-local one
// that follows it (RFC 2545) if the global one is unspecified. A distinguisher
// may precede each.
func parseNextHop(b []byte) (netip.Addr, error) {
	if n := len(b); n == 12 || n == 24 || n == 40 || n == 48 {
		b = b[8:]
	}
	switch len(b) {
	case 0:
		return netip.Addr{}, nil
	case 4:
		return netip.AddrFrom4([4]byte(b)), nil
	case 16, 32, 40:
		global, last := netip.AddrFrom16([16]byte(b)).Unmap(), netip.AddrFrom16([16]byte(b[len(b)-16:]))
		if global.IsUnspecified() && last.IsLinkLocalUnicast() {
			return last, nil
		}
		return global, nil
	}
	return netip.Addr{}, fmt.Errorf("a next hop of %d bytes", len(b))
}

// cut splits off a field that its length precedes, in one or two bytes.
func cut(b []byte, width int) (field, rest []byte, ok bool) {
	if len(b) < width {
		return nil, nil, false
	}
	end := width + int(b[width-1]) + (width-1)*int(b[0])<<8
	if end > len(b) {
		return nil, nil, false
	}
	return b[width:end], b[end:], true
}

// recoverAsError turns a panic into an error. The message is in Kafka, so a crash in
// gobgp would otherwise stop every worker, again at each start.
func recoverAsError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the BGP decoder panicked: %v", cause)
	}
}
