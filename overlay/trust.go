package overlay

import (
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/weirflow/weir/overlay/internal/codec"
	"github.com/weirflow/weir/overlay/internal/routing"
	"github.com/weirflow/weir/overlay/internal/seal"
	"github.com/weirflow/weir/overlay/internal/wire"
)

const (
	recheckTicks = 10
	// After refusing an advert, a node asks for it again this much later: a clock may have been wrong.
	resyncTicks = 30 * recheckTicks
)

// identity is what another node's adverts prove about it, or without TLS what they claim. It
// never changes.
type identity struct {
	holder // zero without TLS
	peer   seal.Peer
	sites  []string // its own first
}

// Site returns a node's site, or "" if the node is unknown or no longer trusted.
// With Credentials, it is that of the node's certificate. Without, it is a claim.
func (n *Node) Site(id string) string {
	if id == n.ID() {
		return n.config.Site
	}
	if who := n.identity(id); who != nil {
		return who.sites[0]
	}
	return ""
}

func (n *Node) identity(id string) *identity {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.identities[id]
}

// signAdvert completes one of the node's own adverts. The caller holds n.mu.
func (n *Node) signAdvert(a *routing.Advert) {
	a.Site = n.config.Site
	c := n.credentials.Load()
	if c == nil {
		return
	}
	a.Key, a.Chain = n.keyring.Key(), c.own.Certificate
	var err error
	if a.Signature, err = c.sign(forAdvert, a.AppendSigned(nil)); err != nil {
		n.config.Log.Error("cannot sign an advert, so other nodes will ignore it", "reason", err)
	}
}

// authenticate says who made an advert.
func (n *Node) authenticate(a *routing.Advert) (*identity, error) {
	c := n.credentials.Load()
	if c == nil {
		return &identity{sites: []string{a.Site}}, nil
	}
	h, err := c.verifySigned(a.Origin, a.Chain, forAdvert, a.AppendSigned(nil), a.Signature)
	if err != nil {
		return nil, err
	}
	return &identity{h, seal.Peer{ID: a.Origin, Key: a.Key}, sitesOf(h.leaf)}, nil
}

// learn takes an advert from a neighbour, and returns false if the table is full.
// A bad one closes no link, because the neighbour may trust other certificates.
func (n *Node) learn(from string, a *routing.Advert) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.table.IsNewer(a) {
		return n.table.Receive(from, a)
	}
	who, err := n.authenticate(a)
	if err != nil {
		n.missedAdverts = true
		if count := n.counts.untrusted.Add(1); count <= 100 || count%100 == 0 {
			n.config.Log.Warn("ignored an advert", "node", a.Origin, "from", from, "reason", err)
		}
		return true
	}
	ok := n.table.Receive(from, a)
	if n.table.Latest(a.Origin) == a {
		n.identities[a.Origin] = who
	}
	return ok
}

// SetCredentials replaces the credentials of a node that has some. Links and
// channels go on, except with nodes that are no longer trusted.
func (n *Node) SetCredentials(c *Credentials) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch old := n.credentials.Load(); {
	case old == nil || c == nil:
		return errors.New("overlay: turning TLS on or off needs a restart")
	case c.Name() != old.Name() || c.Sites()[0] != n.config.Site:
		return fmt.Errorf("overlay: the certificate is for %s of the site %s, and this node is %s of %s; such a change needs a restart",
			c.Name(), c.Sites()[0], old.Name(), n.config.Site)
	}
	n.credentials.Store(c)
	n.table.Announce()
	n.recheckTrust(true)
	for _, l := range n.links {
		l.sendCertificate()
	}
	n.resync()
	n.applyRouting()
	return nil
}

// tickTrust rechecks expired certificates, and asks for refused adverts again. The caller holds n.mu.
func (n *Node) tickTrust() {
	if n.ticks++; n.ticks%recheckTicks == 0 {
		n.recheckTrust(false)
	}
	if n.ticks%resyncTicks == 0 && n.missedAdverts {
		n.resync()
	}
}

// recheckTrust shuts out the nodes whose certificates are no longer valid. Unless all is set, it
// checks only those that have expired. The caller holds n.mu.
func (n *Node) recheckTrust(all bool) {
	c, now := n.credentials.Load(), time.Now()
	recheck := func(h holder) (holder, error) {
		if c == nil || !all && now.Before(h.expires) {
			return h, nil
		}
		return c.verify(h.chain, now)
	}
	for id, who := range n.identities {
		switch h, err := recheck(who.holder); {
		case n.table.Latest(id) == nil:
			delete(n.identities, id)
		case err != nil:
			n.config.Log.Warn("a node is no longer trusted", "node", id, "reason", err)
			n.table.Forget(id)
			delete(n.identities, id)
		case !h.expires.Equal(who.expires):
			n.identities[id] = &identity{h, who.peer, who.sites}
		}
	}
	for _, l := range n.links {
		if h, err := recheck(l.holder); err != nil {
			l.abort(err)
		} else {
			l.holder = h
		}
	}
}

// resync asks the neighbours for all their adverts. The caller holds n.mu.
func (n *Node) resync() {
	n.missedAdverts = false
	for _, l := range n.links {
		n.out.control(l, wire.Begin(nil, wire.TypeResync))
	}
}

// sessionSecret returns a secret of this TLS connection, so that a signature of it cannot be
// replayed on another.
func (l *link) sessionSecret() ([]byte, error) {
	conn, secure := l.conn.(*tls.Conn)
	if !secure {
		return nil, errors.New("the link has no TLS")
	}
	state := conn.ConnectionState()
	return state.ExportKeyingMaterial("EXPORTER-weir-overlay-renewal", nil, 32)
}

// sendCertificate sends the peer a certificate that was renewed after the link came up, so
// that the link outlives the old one. The caller holds n.mu.
func (l *link) sendCertificate() {
	c := l.node.credentials.Load()
	if c == l.presented {
		return
	}
	l.presented = c
	signature, err := l.sessionSecret()
	if err == nil {
		signature, err = c.sign(forRenewal, signature)
	}
	if err != nil {
		l.abort(err)
		return
	}
	frame := routing.AppendChain(wire.Begin(nil, wire.TypeCertificate), c.own.Certificate)
	l.node.out.control(l, wire.Finish(append(frame, signature...)))
}

// receiveCertificate is the other end of sendCertificate. If this node does not
// trust the new certificate yet, the link ends, and is dialled again until it does.
func (l *link) receiveCertificate(body []byte) error {
	r := codec.NewReader(body)
	chain, signature := routing.ReadChain(&r), r.Rest()
	if err := r.Close(); err != nil {
		return err
	}
	secret, err := l.sessionSecret()
	if err != nil {
		return err
	}
	l.node.mu.Lock()
	defer l.node.mu.Unlock()
	h, err := l.node.credentials.Load().verifySigned(l.peer.ID, chain, forRenewal, secret, signature)
	if err == nil {
		l.holder = h
	}
	return err
}
