package collect

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weirflow/weir/pipelines/internal/routes/bgpfeed"
	"github.com/weirflow/weir/pipelines/internal/routes/bgpwire"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

// writeTimeout bounds a reply to a peer that does not read.
const writeTimeout = 5 * time.Second

func (c *collector) listenBGP(ctx context.Context) error {
	conf := &c.env.Config.Collect
	unknown := c.env.Dropped(stageName, "bgp_unknown_peer", "A BGP connection came from outside collect.bgp_peers. The log names the sender; add it if it is yours.")
	failed := c.env.Dropped(stageName, "bgp_error", "A BGP session failed, as when a peer's AS is not the one in collect.bgp_peers. The log has the peer and the cause.")
	l := c.newRouteListener("BGP", "weir_collect_bgp_sessions", "weir_collect_bgp_messages_total",
		"BGP UPDATE messages received, and two more for the start of each session.")
	l.opening = schemas.OpenedByBGP
	l.admit = func(s *session) (protocol, error) {
		peer, ok := conf.BGPPeer(s.addr)
		if !ok {
			unknown.Add(1)
			return nil, errors.New("not in collect.bgp_peers")
		}
		if err := checkSigned(s.conn, s.addr, string(peer.Password)); err != nil {
			failed.Add(1)
			return nil, err
		}
		return &bgpProtocol{session: s, failed: failed, closed: make(chan struct{}), speaker: bgpfeed.New(bgpfeed.Config{
			LocalAS: uint32(conf.BGPAS), PeerAS: uint32(cmp.Or(peer.AS, conf.BGPAS)), LocalAddr: addrOf(s.conn.LocalAddr()),
		})}, nil
	}
	if err := l.listen(ctx, "collect.bgp_listen", conf.BGPListen); err != nil || l.socket == nil {
		return err
	}
	return prepareForBGP(l.socket, conf.BGPPeers)
}

// bgpProtocol is the passive side of a BGP session.
type bgpProtocol struct {
	*session
	speaker *bgpfeed.Speaker
	failed  *telemetry.Counter

	keepalives sync.WaitGroup
	closed     chan struct{}
}

func (p *bgpProtocol) receive(b []byte) (int, []byte, error) {
	out, err := p.speaker.Receive(b)
	if err != nil && !errors.Is(err, bgpwire.ErrCease) {
		p.failed.Add(1)
	}
	if out.Reply != nil && err == nil {
		if err = p.write(out.Reply); err == nil && p.speaker.HoldTime() > 0 {
			interval := p.speaker.HoldTime() / 3
			p.keepalives.Go(func() { p.keepAlive(interval) })
		}
	}
	return out.Used, out.BMP, err
}

// keepAlive has a goroutine of its own, since the reader may wait for Kafka.
func (p *bgpProtocol) keepAlive(interval time.Duration) {
	ticks := time.Tick(interval)
	for {
		select {
		case <-p.closed:
			return
		case <-ticks:
		}
		if err := p.write(bgpwire.Keepalive()); err != nil {
			p.end(err)
			return
		}
	}
}

func (p *bgpProtocol) write(message []byte) error {
	_ = p.conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, err := p.conn.Write(message)
	return err
}

func (p *bgpProtocol) timeout() (time.Duration, bool) {
	if hold := p.speaker.HoldTime(); hold > 0 {
		return hold, false
	}
	return messageTimeout, p.opened()
}

func (p *bgpProtocol) close(reason error) {
	close(p.closed)
	p.keepalives.Wait()
	if notification := bgpwire.Notification(reason); notification != nil {
		_ = p.write(notification) // the peer may be gone
	}
	_ = p.conn.Close()
}
