package bgpmsg

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weirflow/weir/schemas"
)

// Families is a set of address families.
type Families uint16

// AllFamilies holds every family.
const AllFamilies = ^Families(0)

// Has reports whether f is in the set.
func (s Families) Has(f schemas.Family) bool { return s&(1<<f) != 0 }

// With returns the set with f in it.
func (s Families) With(f schemas.Family) Families { return s | 1<<f }

var families = map[bgp.Family]schemas.Family{
	bgp.RF_IPv4_UC:   schemas.IPv4Unicast,
	bgp.RF_IPv6_UC:   schemas.IPv6Unicast,
	bgp.RF_IPv4_MPLS: schemas.IPv4Labeled,
	bgp.RF_IPv6_MPLS: schemas.IPv6Labeled,
	bgp.RF_IPv4_VPN:  schemas.IPv4VPN,
	bgp.RF_IPv6_VPN:  schemas.IPv6VPN,
	bgp.RF_EVPN:      schemas.EVPN,
}

// FamilyOf returns the family of an AFI and SAFI, or 0 if Weir does not read it.
func FamilyOf(afi uint16, safi uint8) schemas.Family { return families[bgp.NewFamily(afi, safi)] }

// NextRoute splits the first route, which has no path identifier, off b. The
// prefix is not valid for an EVPN route of a type other than 5.
func NextRoute(family schemas.Family, b []byte) (route schemas.NLRI, rest []byte, err error) {
	defer recoverAsError(&err)
	return nlriFormat{family: family}.next(b)
}

const (
	labelLen = 3
	rdLen    = 8
)

var errPrefixCutOff = errors.New("a prefix is cut off")

// nlriFormat says how a list of prefixes is written.
type nlriFormat struct {
	family   schemas.Family
	pathIDs  bool
	oneLabel bool // the bottom-of-stack bit means nothing (RFC 8277 and 9252)
	vni      bool // an EVPN label field holds no MPLS label
	guess    bool // pathIDs is a guess, so stray host bits refute it
}

func (f nlriFormat) appendAll(routes []schemas.NLRI, b []byte) ([]schemas.NLRI, error) {
	// A path identifier that is read as prefixes often parses: its zero bytes
	// become default routes, and the rest a prefix with stray host bits.
	suspect, sawDefault := f.guess, false
	for len(b) > 0 {
		var id uint32
		if f.pathIDs {
			if len(b) < 4 {
				return nil, errors.New("a path identifier is cut off")
			}
			id, b = binary.BigEndian.Uint32(b), b[4:]
		}
		route, rest, err := f.next(b)
		if err != nil {
			return nil, err
		}
		if f.family != schemas.EVPN {
			if suspect && b[len(b)-len(rest)-1]&hostMask(b[0]) != 0 || sawDefault && b[0] == 0 {
				return nil, errors.New("the prefixes look like path identifiers")
			}
			if !f.pathIDs && b[0] == 0 {
				suspect, sawDefault = true, true
			}
		}
		if route.PathID, b = id, rest; route.Prefix.IsValid() {
			routes = append(routes, route)
		}
	}
	return routes, nil
}

// hostMask returns the bits of a prefix's last byte that lie past its length.
func hostMask(bits byte) byte { return 1<<(-bits%8) - 1 }

func (f nlriFormat) next(b []byte) (route schemas.NLRI, rest []byte, err error) {
	if len(b) == 0 {
		return route, nil, errPrefixCutOff
	}
	if f.family == schemas.EVPN {
		return f.nextEVPN(b)
	}
	end := 1 + (int(b[0])+7)/8
	if end > len(b) {
		return route, nil, errPrefixCutOff
	}
	switch f.family {
	case schemas.IPv4Unicast:
		route.Prefix, err = decodePrefix(bgp.RF_IPv4_UC, b[:end])
	case schemas.IPv6Unicast:
		route.Prefix, err = decodePrefix(bgp.RF_IPv6_UC, b[:end])
	default:
		route, err = f.labeled(int(b[0]), b[1:end])
	}
	return route, b[end:], err
}

// nlriFromSlice is a variable so that a test can make gobgp panic.
var nlriFromSlice = bgp.NLRIFromSlice

func decodePrefix(family bgp.Family, b []byte) (netip.Prefix, error) {
	nlri, err := nlriFromSlice(family, b)
	if p, ok := nlri.(*bgp.IPAddrPrefix); ok {
		return p.Prefix, nil
	}
	return netip.Prefix{}, fmt.Errorf("a prefix of length %d: %w", b[0], err)
}

// labeled reads labels, a distinguisher if the family has one, and a prefix.
// gobgp insists on the bottom-of-stack bit, which withdrawals may leave out.
func (f nlriFormat) labeled(bits int, b []byte) (route schemas.NLRI, err error) {
	plain, maxBits, rd := bgp.RF_IPv4_UC, 32, 0
	if f.family == schemas.IPv6Labeled || f.family == schemas.IPv6VPN {
		plain, maxBits = bgp.RF_IPv6_UC, 128
	}
	if f.family == schemas.IPv4VPN || f.family == schemas.IPv6VPN {
		rd = rdLen
	}
	bits -= 8 * rd
	if bits < 8*labelLen {
		return route, errors.New("a labelled prefix is shorter than its label")
	}
	stack := labelLen
	if !f.oneLabel || bits-8*labelLen > maxBits {
		stack = stackLen(b[:bits/8])
	}
	route.Label = uint32(b[stack-3])<<12 | uint32(b[stack-2])<<4 | uint32(b[stack-1])>>4
	if rd > 0 {
		route.RD = schemas.RD(binary.BigEndian.Uint64(b[stack:]))
	}
	route.Prefix, err = decodePrefix(plain, append([]byte{byte(bits - 8*stack)}, b[stack+rd:]...))
	return route, err
}

// stackLen returns the bytes up to the bottom of a label stack. A stack
// without a bottom, or that starts with an all-zero field, is one label.
func stackLen(b []byte) int {
	if b[0]|b[1]|b[2] == 0 {
		return labelLen
	}
	for end := labelLen; end <= len(b); end += labelLen {
		if b[end-1]&1 != 0 {
			return end
		}
	}
	return labelLen
}

func (f nlriFormat) nextEVPN(b []byte) (route schemas.NLRI, rest []byte, err error) {
	if len(b) < 2 || len(b) < 2+int(b[1]) {
		return route, nil, errPrefixCutOff
	}
	kind, value, rest := b[0], b[2:2+int(b[1])], b[2+int(b[1]):]
	if kind == 0 || len(value) < rdLen {
		return route, nil, fmt.Errorf("an EVPN route of type %d and %d bytes", kind, len(value))
	}
	if kind != bgp.EVPN_IP_PREFIX {
		return route, rest, nil
	}
	var r bgp.EVPNIPPrefixRoute
	if err := r.DecodeFromBytes(value); err != nil {
		return route, nil, err
	}
	route.RD = schemas.RD(binary.BigEndian.Uint64(value))
	route.Prefix = netip.PrefixFrom(r.IPPrefix, int(r.IPPrefixLength)).Masked()
	if !f.vni {
		route.Label = r.Label >> 4
	}
	return route, rest, nil
}
