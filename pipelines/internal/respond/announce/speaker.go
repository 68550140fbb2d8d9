package announce

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/routes/bgpwire"
)

// state is a state of RFC 4271, whose values are the subcodes of RFC 6608.
type state uint8

const (
	openSent state = iota + 1
	openConfirm
	established
)

// openTimeout is how long a peer may take over its OPEN.
const openTimeout = 30 * time.Second

// speaker is the active side of one connection. It does no I/O and has no clock.
type speaker struct {
	config *config.Mitigation
	peer   *config.MitigationPeer
	id     netip.Addr

	state      state
	hold       time.Duration // 0 if there are no keepalives
	fourByteAS bool
	families   []bgp.Family // ours, and after the peer's OPEN those of both
	sent       map[routeKey]route
	synced     bool // End-of-RIB has been sent
}

func newSpeaker(c *config.Mitigation, peer *config.MitigationPeer, local netip.Addr) *speaker {
	s := &speaker{config: c, peer: peer, id: cmp.Or(c.RouterID, bgpwire.Identifier(local)), state: openSent, hold: openTimeout, sent: map[routeKey]route{}}
	for _, method := range []mitigation.Method{mitigation.Blackhole, mitigation.FlowSpec} {
		if peer.Only == "" || peer.Only == string(method) {
			s.families = append(s.families, familyOf(method, false), familyOf(method, true))
		}
	}
	return s
}

func (s *speaker) internal() bool { return s.peer.AS == 0 || s.peer.AS == s.config.AS }

// open returns the first message.
func (s *speaker) open() []byte {
	capabilities := []bgp.ParameterCapabilityInterface{bgp.NewCapRouteRefresh()}
	var preserved []*bgp.CapGracefulRestartTuple
	for _, family := range s.families {
		capabilities = append(capabilities, bgp.NewCapMultiProtocol(family))
		preserved = append(preserved, bgp.NewCapGracefulRestartTuple(family, true))
	}
	if wait := s.config.GracefulRestart; wait > 0 {
		capabilities = append(capabilities, bgp.NewCapGracefulRestart(false, false, uint16(wait/time.Second), preserved))
	}
	return bgpwire.Serialize(bgpwire.NewOpen(uint32(s.config.AS), s.id, capabilities...))
}

// receive takes the whole messages at the start of b. An error ends the session.
func (s *speaker) receive(b []byte) (used int, reply []byte, err error) {
	used, err = bgpwire.Each(b, func(kind uint8, message []byte) error {
		switch body := message[bgp.BGP_HEADER_LENGTH:]; {
		case kind == bgp.BGP_MSG_OPEN && s.state == openSent:
			s.state, reply = openConfirm, bgpwire.Keepalive()
			return s.negotiate(body)
		case kind == bgp.BGP_MSG_KEEPALIVE && s.state != openSent:
			s.state = established
		case kind == bgp.BGP_MSG_UPDATE && s.state == established: // its routes are of no use here
		case kind == bgp.BGP_MSG_ROUTE_REFRESH && s.state == established:
			reply = nil // one copy answers any number of requests
			for _, r := range s.sent {
				reply = append(reply, s.announcement(r)...)
			}
		default:
			return bgpwire.Unexpected(kind, body, uint8(s.state))
		}
		return nil
	})
	return used, reply, err
}

func (s *speaker) negotiate(body []byte) error {
	offer, err := bgpwire.ReadOpen(body)
	if err != nil {
		return err
	}
	if _, err := bgp.ValidateOpenMsg(&offer.BGPOpen, uint32(cmp.Or(s.peer.AS, s.config.AS)), uint32(s.config.AS), s.id); err != nil {
		return err
	}
	s.families = slices.DeleteFunc(s.families, func(f bgp.Family) bool { return !slices.Contains(offer.Families, f) })
	s.fourByteAS, s.hold = offer.FourByteAS, time.Duration(min(offer.HoldTime, bgpwire.MaxHoldTime))*time.Second
	switch {
	case len(s.families) == 0:
		return bgpwire.OpenError(bgp.BGP_ERROR_SUB_UNSUPPORTED_CAPABILITY, "the peer offers no unicast or FlowSpec family that Weir may send it")
	case !s.fourByteAS && s.config.AS > math.MaxUint16:
		return bgpwire.OpenError(bgp.BGP_ERROR_SUB_UNSUPPORTED_CAPABILITY, "the peer does not take four-byte AS numbers")
	}
	return nil
}

// sync returns the UPDATEs after which the peer has exactly those rules that it
// can take and that have not expired, and the ids of those.
func (s *speaker) sync(rules []mitigation.Rule, now time.Time) (updates []byte, held []string) {
	if s.state != established {
		return nil, nil
	}
	wanted := map[routeKey]route{}
	for i := range rules {
		rule := &rules[i]
		if !rule.Expires.After(now) || !slices.Contains(s.families, familyOf(rule.Method, rule.Target.Addr().Is6())) {
			continue
		}
		held = append(held, rule.ID)
		for _, m := range rule.Matches {
			r := routeOf(rule.Method, &m)
			wanted[r.key()] = r
		}
	}
	for key, r := range wanted {
		if _, has := s.sent[key]; !has {
			updates = append(updates, s.announcement(r)...)
		}
	}
	for key, r := range s.sent {
		if _, stays := wanted[key]; !stays {
			updates = append(updates, withdrawal(r)...)
		}
	}
	if !s.synced { // this makes a peer drop what it kept across a graceful restart, and has not been sent again
		for _, family := range s.families {
			updates = append(updates, bgpwire.Serialize(bgp.NewEndOfRib(family))...)
		}
	}
	s.sent, s.synced = wanted, true
	return updates, held
}
