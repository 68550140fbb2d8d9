package bgpwire

import (
	"math"
	"net/netip"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

// DummyID is the IPv4 dummy address of RFC 7600.
var DummyID = netip.AddrFrom4([4]byte{192, 0, 0, 8})

// Offer is what a peer's OPEN says.
type Offer struct {
	bgp.BGPOpen
	Name       string
	FourByteAS bool
	Families   []bgp.Family
	AddPaths   []bgp.Family // where it would send several paths
}

// Identifier returns the BGP identifier of a speaker with this address.
func Identifier(local netip.Addr) netip.Addr {
	if !local.Is4() || !local.IsGlobalUnicast() {
		return DummyID
	}
	return local
}

// NewOpen returns an OPEN that offers four-byte AS numbers, besides the capabilities.
func NewOpen(as uint32, id netip.Addr, capabilities ...bgp.ParameterCapabilityInterface) *bgp.BGPMessage {
	short := uint16(bgp.AS_TRANS)
	if as <= math.MaxUint16 {
		short = uint16(as)
	}
	parameter := bgp.NewOptionParameterCapability(append(capabilities, bgp.NewCapFourOctetASNumber(as)))
	open, _ := bgp.NewBGPOpenMessage(short, MaxHoldTime, id, []bgp.OptionParameterInterface{parameter}) // the id is IPv4
	return open
}

// ReadOpen parses an OPEN. It gives gobgp the capabilities one by one, because gobgp refuses a
// whole OPEN that has the extended parameters of RFC 9072, or any capability that it cannot
// decode.
func ReadOpen(body []byte) (*Offer, error) {
	const fixedLength, extended = 9, 255
	var o Offer
	if len(body) <= fixedLength || o.DecodeFromBytes(append(body[:fixedLength:fixedLength], 0)) != nil {
		return nil, OpenError(0, "the OPEN is cut off")
	}
	parameters, width := body[fixedLength+1:], 1
	if len(parameters) >= 3 && parameters[0] == extended {
		parameters, width = parameters[3:], 2
	}
	var all bgp.OptionParameterCapability
	overrun := false
	whole := eachTLV(parameters, width, func(parameter, value []byte) {
		if parameter[0] == bgp.BGP_OPT_CAPABILITY && !eachTLV(value, 1, func(tlv, _ []byte) {
			if capability, err := bgp.DecodeCapability(tlv); err == nil {
				all.Capability = append(all.Capability, capability)
				o.add(capability)
			}
		}) {
			overrun = true
		}
	})
	if !whole || overrun {
		return nil, OpenError(0, "a parameter overruns the OPEN")
	}
	if o.OptParams = []bgp.OptionParameterInterface{&all}; o.Families == nil {
		o.Families = []bgp.Family{bgp.RF_IPv4_UC}
	}
	return &o, nil
}

func (o *Offer) add(capability bgp.ParameterCapabilityInterface) {
	switch c := capability.(type) {
	case *bgp.CapMultiProtocol:
		o.Families = append(o.Families, c.CapValue)
	case *bgp.CapFourOctetASNumber:
		o.FourByteAS = true
	case *bgp.CapFQDN:
		o.Name = c.HostName
	case *bgp.CapAddPath:
		for _, tuple := range c.Tuples {
			if tuple.Mode&bgp.BGP_ADD_PATH_SEND != 0 {
				o.AddPaths = append(o.AddPaths, tuple.Family)
			}
		}
	}
}

// eachTLV visits items with a type of one byte and a length of width bytes, and
// reports whether b holds nothing else.
func eachTLV(b []byte, width int, visit func(tlv, value []byte)) bool {
	for len(b) > width {
		end := 1 + width + int(b[width])
		if width == 2 {
			end += int(b[1]) << 8
		}
		if end > len(b) {
			return false
		}
		visit(b[:end], b[1+width:end])
		b = b[end:]
	}
	return len(b) == 0
}

// OpenError is a fault in a peer's OPEN.
func OpenError(subcode uint8, text string) error {
	return bgp.NewMessageError(bgp.BGP_ERROR_OPEN_MESSAGE_ERROR, subcode, nil, text)
}
