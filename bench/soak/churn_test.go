package soak

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"

	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/schemas"
)

// churn changes the routers' tables without changing their size. It never
// repeats a set of attributes or a new prefix, so whatever is kept of them adds up.
type churn struct {
	b        *testing.B
	address  string
	prefixes []netip.Prefix
	streams  [isp.Routers][]byte
	sessions [isp.Routers]net.Conn
	rng      *rand.Rand

	withdrawn, added [isp.Routers][]netip.Prefix // by the last step
	serial           uint32
	changes          int
}

func newChurn(b *testing.B, address string, table *routegen.Table) *churn {
	c := &churn{b: b, address: address, prefixes: table.Prefixes, streams: isp.Streams(table), rng: rand.New(rand.NewPCG(4, 4))}
	for r := range isp.Router(isp.Routers) {
		c.reconnect(r)
	}
	return c
}

// reconnect ends a router's session, and sends its whole table in a new one.
func (c *churn) reconnect(r isp.Router) {
	if c.sessions[r] != nil {
		isp.Must(c.b, c.sessions[r].Close())
	}
	c.sessions[r] = weirtest.Dial(c.b, "tcp", r.Addr().String(), c.address)
	weirtest.Send(c.b, c.sessions[r], c.streams[r])
	c.withdrawn[r], c.added[r] = nil, nil
}

// step has each router undo its last step, withdraw n routes, and announce n new prefixes.
func (c *churn) step(n int) {
	for r := range isp.Router(isp.Routers) {
		var b []byte
		for i := range c.withdrawn[r] {
			b = c.append(b, r, schemas.Announce, c.withdrawn[r][i])
			b = c.append(b, r, schemas.Withdraw, c.added[r][i])
		}
		c.withdrawn[r], c.added[r] = nil, nil
		for range n {
			// No two routers withdraw the same prefix, so every flow has a route.
			old := c.prefixes[c.rng.IntN(len(c.prefixes)/isp.Routers)*isp.Routers+int(r)]
			added := c.newPrefix()
			b = c.append(c.append(b, r, schemas.Withdraw, old), r, schemas.Announce, added)
			c.withdrawn[r], c.added[r] = append(c.withdrawn[r], old), append(c.added[r], added)
		}
		weirtest.Send(c.b, c.sessions[r], b)
	}
}

// leak has a router announce more new prefixes than a table has, and withdraw
// them. The RIB's index forgets unused prefixes only once they are half of it,
// which the steps alone would take hours to bring about.
func (c *churn) leak(r isp.Router) {
	var announced, withdrawn []byte
	prefixes := make([]netip.Prefix, 200)
	for range len(c.prefixes) * 5 / 4 / len(prefixes) {
		for i := range prefixes {
			prefixes[i] = c.newPrefix()
		}
		announced, withdrawn = c.append(announced, r, schemas.Announce, prefixes...), c.append(withdrawn, r, schemas.Withdraw, prefixes...)
	}
	weirtest.Send(c.b, c.sessions[r], announced, withdrawn)
}

func (c *churn) newPrefix() netip.Prefix {
	c.serial++
	s := c.serial
	return netip.PrefixFrom(netip.AddrFrom16([16]byte{0x3f, 0xff, 0, byte(s >> 24), byte(s >> 16), byte(s >> 8), byte(s)}), 56)
}

// append adds one update, of prefixes of one family.
func (c *churn) append(b []byte, r isp.Router, action schemas.Action, prefixes ...netip.Prefix) []byte {
	u := schemas.RouteUpdate{Action: action, Peer: r.Peer(), RIB: schemas.AdjInPost, Family: schemas.IPv4Unicast}
	for _, prefix := range prefixes {
		u.Routes = append(u.Routes, schemas.NLRI{Prefix: prefix})
	}
	hop, hop6 := r.NextHops()
	if prefixes[0].Addr().Is6() {
		u.Family, hop = schemas.IPv6Unicast, hop6
	}
	if c.changes += len(prefixes); action == schemas.Announce {
		c.serial++
		u.NextHop = hop
		u.Attributes = &schemas.Attributes{
			ASPath: []uint32{u.Peer.AS, 4_200_000_000 + c.serial, 64511}, Communities: []schemas.Community{schemas.Community(c.serial)},
		}
	}
	return routegen.AppendBMP(b, &u)
}
