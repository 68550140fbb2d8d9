package bgpfeed

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/osrg/gobgp/v4/pkg/packet/bmp"

	"github.com/weirflow/weir/pipelines/internal/routes/bgpwire"
)

// families are those whose routes Weir reads.
var families = []bgp.Family{
	bgp.RF_IPv4_UC, bgp.RF_IPv6_UC, bgp.RF_IPv4_MPLS, bgp.RF_IPv6_MPLS, bgp.RF_IPv4_VPN, bgp.RF_IPv6_VPN, bgp.RF_EVPN,
}

// negotiate checks the peer's OPEN, and returns the answer.
func (s *Speaker) negotiate(body []byte) ([]byte, error) {
	peer, err := bgpwire.ReadOpen(body)
	if err != nil {
		return nil, err
	}
	id := bgpwire.Identifier(s.config.LocalAddr)
	if id == peer.ID {
		id = bgpwire.DummyID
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
		if !slices.Contains(peer.Families, family) {
			continue
		}
		capabilities = append(capabilities, bgp.NewCapMultiProtocol(family))
		if slices.Contains(peer.AddPaths, family) {
			addPaths = append(addPaths, bgp.NewCapAddPathTuple(family, bgp.BGP_ADD_PATH_RECEIVE))
		}
		if family.Afi() == bgp.AFI_IP {
			nextHops = append(nextHops, bgp.NewCapExtendedNexthopTuple(family, bgp.AFI_IP6))
		}
	}
	if len(capabilities) == 1 {
		return nil, bgpwire.OpenError(bgp.BGP_ERROR_SUB_UNSUPPORTED_CAPABILITY, "the peer offers no unicast, VPN or EVPN family")
	}
	if len(addPaths) > 0 {
		capabilities = append(capabilities, bgp.NewCapAddPath(addPaths))
	}
	if len(nextHops) > 0 {
		capabilities = append(capabilities, bgp.NewCapExtendedNexthop(nextHops))
	}
	s.hold = time.Duration(min(peer.HoldTime, bgpwire.MaxHoldTime)) * time.Second
	reply := append(bgpwire.Serialize(bgpwire.NewOpen(s.config.LocalAS, id, capabilities...)), bgpwire.Keepalive()...)
	return reply, s.describe(peer, addPaths)
}

// describe prepares the BMP view of the session: an Initiation, and the Peer Up
// of a Loc-RIB, whose made-up OPEN says where routes carry path identifiers.
func (s *Speaker) describe(peer *bgpwire.Offer, addPaths []*bgp.CapAddPathTuple) error {
	header := bmp.BMPPeerHeader{PeerType: bmp.BMP_PEER_TYPE_LOCAL_RIB, PeerAS: s.config.PeerAS, PeerBGPID: peer.ID}
	if !peer.FourByteAS { // only an ordinary peer's header can say so
		header.PeerType, header.PeerAddress = bmp.BMP_PEER_TYPE_GLOBAL, peer.ID
		header.Flags = bmp.BMP_PEER_FLAG_POST_POLICY | bmp.BMP_PEER_FLAG_TWO_AS
	}
	var capabilities []bgp.ParameterCapabilityInterface
	for _, tuple := range addPaths {
		capabilities = append(capabilities, bgp.NewCapAddPath([]*bgp.CapAddPathTuple{bgp.NewCapAddPathTuple(tuple.Family, bgp.BGP_ADD_PATH_BOTH)}))
	}
	open := bgpwire.NewOpen(s.config.PeerAS, peer.ID, capabilities...)
	initiation, err := bmp.NewBMPInitiation([]bmp.BMPInfoTLVInterface{bmp.NewBMPInfoTLVString(bmp.BMP_INIT_TLV_TYPE_SYS_NAME, peer.Name)}).Serialize()
	peerUp, peerUpErr := bmp.NewBMPPeerUpNotification(header, netip.IPv4Unspecified(), 0, 0, open, open).Serialize()
	peerHeader, headerErr := header.Serialize()
	s.start, s.peerHeader = append(initiation, peerUp...), peerHeader
	return errors.Join(err, peerUpErr, headerErr)
}
