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
	Key   schemas.PeerKey          `json:"peer"`
	Views [schemas.LocRIB + 1]view `json:"views"`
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

// peer returns a peer's state, which it adds if there is room.
func (p *Parser) peer(peer schemas.Peer) *peerState {
	key := peer.Key()
	if p.peers[key] == nil && len(p.peers) < maxPeers {
		if p.peers == nil {
			p.peers = map[schemas.PeerKey]*peerState{}
		}
		p.peers[key] = &peerState{Key: key}
	}
	return p.peers[key]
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
	local, rest, err := nextOpen(b[addressLen:])
	if err != nil {
		return fmt.Errorf("the sent OPEN: %w", err)
	}
	remote, rest, err := nextOpen(rest)
	if err != nil {
		return fmt.Errorf("the received OPEN: %w", err)
	}
	if peer := p.peer(p.out.Peer); peer != nil {
		for kind := schemas.AdjInPre; kind < schemas.LocRIB; kind++ {
			peer.Views[kind] = view{PathIDs: pathIDs(kind, local, remote)}
		}
		// A Loc-RIB may come up once for each family.
		peer.Views[schemas.LocRIB].PathIDs |= pathIDs(schemas.LocRIB, local, remote)
	}
	p.out.Action, p.out.LocalAS, p.out.LocalBGPID = schemas.PeerUp, local.AS, local.ID
	if addr := readAddr(b, flags); p.out.RIB != schemas.LocRIB && !addr.IsUnspecified() {
		p.out.LocalAddr = addr
	}
	p.out.TableName, _ = findText(rest, tlvTableName)
	emit(&p.out)
	return nil
}

func nextOpen(b []byte) (open bgpmsg.Open, rest []byte, err error) {
	kind, body, rest, err := bgpmsg.Next(b)
	if err != nil {
		return open, nil, err
	}
	if kind != bgpmsg.TypeOpen {
		return open, nil, fmt.Errorf("it is a BGP message of type %d", kind)
	}
	open, err = bgpmsg.DecodeOpen(body)
	return open, rest, err
}

const snapshotVersion = 1

type snapshot struct {
	Version int          `json:"version"`
	Name    string       `json:"name"`
	Peers   []*peerState `json:"peers"`
}

// MarshalBinary returns all that later messages of the session depend on.
func (p *Parser) MarshalBinary() ([]byte, error) {
	s := snapshot{Version: snapshotVersion, Name: p.Name}
	for _, peer := range p.peers {
		if peer.Views != (peerState{}).Views {
			s.Peers = append(s.Peers, peer)
		}
	}
	return json.Marshal(s)
}

// UnmarshalBinary takes up a session where MarshalBinary left it.
func (p *Parser) UnmarshalBinary(b []byte) error {
	var s snapshot
	if err := json.Unmarshal(b, &s); err != nil {
		return fmt.Errorf("BMP session snapshot: %w", err)
	}
	if s.Version != snapshotVersion {
		return fmt.Errorf("BMP session snapshot: format version %d, and this release reads %d", s.Version, snapshotVersion)
	}
	p.Name, p.peers = s.Name, map[schemas.PeerKey]*peerState{}
	for _, peer := range s.Peers {
		if peer != nil {
			p.peers[peer.Key] = peer
		}
	}
	return nil
}
