package bmp

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/weirflow/weir/ingest/internal/bgpmsg"
	"github.com/weirflow/weir/schemas"
)

const (
	// maxPeers bounds a session's memory. Peers past it are parsed as if they
	// had sent no Peer Up.
	maxPeers = 1 << 16
	// learnAfter is how many messages must contradict the OPENs before the
	// opposite encoding is tried first. Some prefix lists parse both ways, so
	// the order matters, and one corrupt message must not change it.
	learnAfter = 3
)

type peerState struct {
	Key      schemas.PeerKey          `json:"peer"`
	Views    [schemas.LocRIB + 1]view `json:"views"`
	External bool                     `json:"external,omitzero"` // it is in another AS than the router
	LocalAS  uint32                   `json:"local_as,omitzero"`
}

// view is how one RIB kind of a peer is encoded.
type view struct {
	PathIDs bgpmsg.Families         `json:"path_ids,omitzero"`
	Misses  [schemas.EVPN + 1]uint8 `json:"misses,omitzero"`
}

func (v *view) learn(retried bgpmsg.Families) {
	for family := range schemas.EVPN + 1 {
		if !retried.Has(family) {
			continue
		}
		if v.Misses[family]++; v.Misses[family] >= learnAfter {
			v.Misses[family] = 0
			v.PathIDs ^= bgpmsg.Families(0).With(family)
		}
	}
}

// find returns a peer's state, or nil.
func (p *Parser) find(peer schemas.Peer) *peerState { return schemas.FindPeer(p.peers, peer) }

// peer returns a peer's state, which it adds if there is room.
func (p *Parser) peer(peer schemas.Peer) *peerState {
	state := p.find(peer)
	if state == nil && len(p.peers) < maxPeers {
		if p.peers == nil {
			p.peers = map[schemas.PeerKey]*peerState{}
		}
		state = &peerState{Key: peer.Key()}
		p.peers[state.Key] = state
	}
	return state
}

// pathIDs returns the families whose routes in a view carry path identifiers:
// the sender must offer to send them, and the receiver to take them (RFC 7911).
// A Loc-RIB's OPEN is made up, and any mention counts (RFC 9069, section 5.2).
func pathIDs(kind schemas.RIBKind, local, remote bgpmsg.Open) bgpmsg.Families {
	switch kind {
	case schemas.LocRIB:
		return local.Sends | local.Receives
	case schemas.AdjOutPre, schemas.AdjOutPost:
		return local.Sends & remote.Receives
	default:
		return local.Receives & remote.Sends
	}
}

func (p *Parser) peerUp(flags byte, b []byte, emit func(*schemas.RouteUpdate)) error {
	const addressLen = 20 // local address(16) local port(2) remote port(2)
	if len(b) < addressLen {
		return errors.New("the Peer Up is cut off")
	}
	local, rest, localKnown := nextOpen(b[addressLen:])
	remote, rest, remoteKnown := nextOpen(rest)
	if peer := p.peer(p.out.Peer); peer != nil && localKnown {
		peer.LocalAS, peer.External = local.AS, local.AS != 0 && local.AS != p.out.Peer.AS
		// A Loc-RIB may come up once for each family.
		peer.Views[schemas.LocRIB].PathIDs |= pathIDs(schemas.LocRIB, local, remote)
		for kind := schemas.AdjInPre; kind < schemas.LocRIB && remoteKnown; kind++ {
			peer.Views[kind] = view{PathIDs: pathIDs(kind, local, remote)}
		}
	}
	p.out.Action, p.out.LocalAS, p.out.LocalBGPID = schemas.PeerUp, local.AS, local.ID
	if addr := readAddr(b, flags); p.out.RIB != schemas.LocRIB && !addr.IsUnspecified() {
		p.out.LocalAddr = addr
	}
	p.out.TableName, _ = findText(rest, tlvTableName)
	emit(&p.out)
	return nil
}

// nextOpen reads one of a Peer Up's OPENs. The peer is up even if it cannot be
// read: FRR sends a bare header for an OPEN that it has not kept. Whether the
// peer uses ADD-PATH then shows in its routes.
func nextOpen(b []byte) (open bgpmsg.Open, rest []byte, ok bool) {
	kind, body, rest, err := bgpmsg.Next(b)
	if err != nil || kind != bgpmsg.TypeOpen {
		return open, rest, false
	}
	if open, err = bgpmsg.DecodeOpen(body); err != nil {
		return bgpmsg.Open{}, rest, false
	}
	return open, rest, true
}

// Version 1 lacks AsSent, External, LocalAS, and the AS and BGP id of link-local peers.
const snapshotVersion = 2

type snapshot struct {
	Version int          `json:"version"`
	Name    string       `json:"name"`
	AsSent  bool         `json:"as_sent,omitzero"`
	Peers   []*peerState `json:"peers"`
}

// MarshalBinary returns all that later messages of the session depend on.
func (p *Parser) MarshalBinary() ([]byte, error) {
	s := snapshot{Version: snapshotVersion, Name: p.Name, AsSent: p.AsSent}
	for _, peer := range p.peers {
		if *peer != (peerState{Key: peer.Key}) {
			s.Peers = append(s.Peers, peer)
		}
	}
	return json.Marshal(s)
}

// UnmarshalBinary restores a session from the result of MarshalBinary.
func (p *Parser) UnmarshalBinary(b []byte) error {
	var s snapshot
	if err := json.Unmarshal(b, &s); err != nil {
		return fmt.Errorf("BMP session snapshot: %w", err)
	}
	if s.Version < 1 || s.Version > snapshotVersion {
		return fmt.Errorf("BMP session snapshot: format version %d, and this release reads up to %d", s.Version, snapshotVersion)
	}
	p.Name, p.AsSent, p.peers = s.Name, s.AsSent, map[schemas.PeerKey]*peerState{}
	for _, peer := range s.Peers {
		if peer != nil {
			p.peers[peer.Key] = peer
		}
	}
	return nil
}
