package bgpfeed

import (
	"errors"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/osrg/gobgp/v4/pkg/packet/bmp"
)

// families are those whose routes Weir reads.
var families = []bgp.Family{
	bgp.RF_IPv4_UC, bgp.RF_IPv6_UC, bgp.RF_IPv4_MPLS, bgp.RF_IPv6_MPLS, bgp.RF_IPv4_VPN, bgp.RF_IPv6_VPN, bgp.RF_EVPN,
}

// dummyID is the IPv4 dummy address of RFC 7600.
var dummyID = netip.AddrFrom4([4]byte{192, 0, 0, 8})

// offer is what a peer's OPEN says.
type offer struct {
	bgp.BGPOpen
	name       string
	fourByteAS bool
	families   []bgp.Family
	addPaths   []bgp.Family // where it would send several paths
}

// negotiate checks the peer's OPEN, and returns the answer.
func (s *Speaker) negotiate(body []byte) ([]byte, error) {
	peer, err := readOpen(body)
	if err != nil {
		return nil, err
	}
	id := s.config.LocalAddr
	if !id.Is4() || !id.IsGlobalUnicast() || id == peer.ID {
		id = dummyID
	}
	if _, err := bgp.ValidateOpenMsg(&peer.BGPOpen, s.config.PeerAS, s.config.LocalAS, id); err != nil {
		return nil, err
	}
	// Graceful restart makes the peer send End-of-RIB. With the restart bit, it
	// does not wait for ours before it chooses its own routes (RFC 4724, 4.1).
	capabilities := []bgp.ParameterCapabilityInterface{bgp.NewCapGracefulRestart(true, false, 0, nil)}
	var addPaths []*bgp.CapAddPathTuple
	var nextHops []*bgp.CapExtendedNexthopTuple
	for _, family := range families {
		if !slices.Contains(peer.families, family) {
			continue
		}
		capabilities = append(capabilities, bgp.NewCapMultiProtocol(family))
		if slices.Contains(peer.addPaths, family) {
			addPaths = append(addPaths, bgp.NewCapAddPathTuple(family, bgp.BGP_ADD_PATH_RECEIVE))
		}
		if family.Afi() == bgp.AFI_IP {
			nextHops = append(nextHops, bgp.NewCapExtendedNexthopTuple(family, bgp.AFI_IP6))
		}
	}
	if len(capabilities) == 1 {
		return nil, openError(bgp.BGP_ERROR_SUB_UNSUPPORTED_CAPABILITY, "the peer offers no unicast, VPN or EVPN family")
	}
	if len(addPaths) > 0 {
		capabilities = append(capabilities, bgp.NewCapAddPath(addPaths))
	}
	if len(nextHops) > 0 {
		capabilities = append(capabilities, bgp.NewCapExtendedNexthop(nextHops))
	}
	s.hold = time.Duration(min(peer.HoldTime, maxHoldTime)) * time.Second
	reply := append(serialize(newOpen(s.config.LocalAS, id, capabilities...)), Keepalive()...)
	return reply, s.describe(peer, addPaths)
}

// describe prepares the BMP view of the session: an Initiation, and the Peer Up
// of a Loc-RIB, whose made-up OPEN says where routes carry path identifiers.
func (s *Speaker) describe(peer *offer, addPaths []*bgp.CapAddPathTuple) error {
	header := bmp.BMPPeerHeader{PeerType: bmp.BMP_PEER_TYPE_LOCAL_RIB, PeerAS: s.config.PeerAS, PeerBGPID: peer.ID}
	if !peer.fourByteAS { // only an ordinary peer's header can say so
		header.PeerType, header.PeerAddress = bmp.BMP_PEER_TYPE_GLOBAL, peer.ID
		header.Flags = bmp.BMP_PEER_FLAG_POST_POLICY | bmp.BMP_PEER_FLAG_TWO_AS
	}
	var capabilities []bgp.ParameterCapabilityInterface
	for _, tuple := range addPaths {
		capabilities = append(capabilities, bgp.NewCapAddPath([]*bgp.CapAddPathTuple{bgp.NewCapAddPathTuple(tuple.Family, bgp.BGP_ADD_PATH_BOTH)}))
	}
	open := newOpen(s.config.PeerAS, peer.ID, capabilities...)
	initiation, err := bmp.NewBMPInitiation([]bmp.BMPInfoTLVInterface{bmp.NewBMPInfoTLVString(bmp.BMP_INIT_TLV_TYPE_SYS_NAME, peer.name)}).Serialize()
	peerUp, peerUpErr := bmp.NewBMPPeerUpNotification(header, netip.IPv4Unspecified(), 0, 0, open, open).Serialize()
	peerHeader, headerErr := header.Serialize()
	s.start, s.peerHeader = append(initiation, peerUp...), peerHeader
	return errors.Join(err, peerUpErr, headerErr)
}

func newOpen(as uint32, id netip.Addr, capabilities ...bgp.ParameterCapabilityInterface) *bgp.BGPMessage {
	short := uint16(bgp.AS_TRANS)
	if as <= math.MaxUint16 {
		short = uint16(as)
	}
	parameter := bgp.NewOptionParameterCapability(append(capabilities, bgp.NewCapFourOctetASNumber(as)))
	open, _ := bgp.NewBGPOpenMessage(short, maxHoldTime, id, []bgp.OptionParameterInterface{parameter}) // the id is IPv4
	return open
}

// readOpen hands gobgp the capabilities one by one. Given a whole OPEN, it refuses
// the long parameters of RFC 9072, and any capability that it finds odd.
func readOpen(body []byte) (*offer, error) {
	const fixedLength, extended = 9, 255
	var o offer
	if len(body) <= fixedLength || o.DecodeFromBytes(append(body[:fixedLength:fixedLength], 0)) != nil {
		return nil, openError(0, "the OPEN is cut off")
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
		return nil, openError(0, "a parameter overruns the OPEN")
	}
	if o.OptParams = []bgp.OptionParameterInterface{&all}; o.families == nil {
		o.families = []bgp.Family{bgp.RF_IPv4_UC}
	}
	return &o, nil
}

func (o *offer) add(capability bgp.ParameterCapabilityInterface) {
	switch c := capability.(type) {
	case *bgp.CapMultiProtocol:
		o.families = append(o.families, c.CapValue)
	case *bgp.CapFourOctetASNumber:
		o.fourByteAS = true
	case *bgp.CapFQDN:
		o.name = c.HostName
	case *bgp.CapAddPath:
		for _, tuple := range c.Tuples {
			if tuple.Mode&bgp.BGP_ADD_PATH_SEND != 0 {
				o.addPaths = append(o.addPaths, tuple.Family)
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

func openError(subcode uint8, text string) error {
	return bgp.NewMessageError(bgp.BGP_ERROR_OPEN_MESSAGE_ERROR, subcode, nil, text)
}
