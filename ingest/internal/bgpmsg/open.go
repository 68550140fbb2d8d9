package bgpmsg

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

// Open is what one side of a BGP session said about itself.
type Open struct {
	AS              uint32
	ID              netip.Addr
	Sends, Receives Families // where it offers ADD-PATH
}

// DecodeOpen reads the body of an OPEN, with the extended parameters of RFC 9072.
func DecodeOpen(b []byte) (Open, error) {
	if len(b) < 10 { // version(1) AS(2) hold time(2) id(4) length(1)
		return Open{}, errors.New("the OPEN is cut off")
	}
	o := Open{AS: uint32(binary.BigEndian.Uint16(b[1:])), ID: netip.AddrFrom4([4]byte(b[5:]))}
	params, width := b[10:], 1
	if len(params) >= 3 && params[0] == 255 {
		params, width = params[3:], 2
	}
	for len(params) > 0 {
		value, rest, ok := cut(params[1:], width)
		if !ok {
			return o, errors.New("a parameter overruns the OPEN")
		}
		if params[0] == bgp.BGP_OPT_CAPABILITY && !o.AddCapabilities(value) {
			return o, errors.New("a capability overruns its parameter")
		}
		params = rest
	}
	return o, nil
}

// AddCapabilities reads a list of capabilities, and reports whether b is one.
func (o *Open) AddCapabilities(b []byte) bool {
	for len(b) > 0 {
		value, rest, ok := cut(b[1:], 1)
		if !ok {
			return false
		}
		switch code := bgp.BGPCapabilityCode(b[0]); {
		case code == bgp.BGP_CAP_FOUR_OCTET_AS_NUMBER && len(value) == 4:
			o.AS = binary.BigEndian.Uint32(value)
		case code == bgp.BGP_CAP_ADD_PATH:
			o.addPath(value)
		}
		b = rest
	}
	return true
}

func (o *Open) addPath(b []byte) {
	for ; len(b) >= 4; b = b[4:] { // AFI(2) SAFI(1) mode(1)
		family, mode := FamilyOf(binary.BigEndian.Uint16(b), b[2]), bgp.BGPAddPathMode(b[3])
		if mode&bgp.BGP_ADD_PATH_SEND != 0 {
			o.Sends = o.Sends.With(family)
		}
		if mode&bgp.BGP_ADD_PATH_RECEIVE != 0 {
			o.Receives = o.Receives.With(family)
		}
	}
}
