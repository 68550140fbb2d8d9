package collect

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/routes/bgpwire"
	"github.com/weirflow/weir/schemas"
)

func withBGP(t *testing.T, peers ...config.BGPPeer) func(*config.Collect) {
	return func(c *config.Collect) { c.BGPListen, c.BGPPeers = weirtest.FreeAddress(t), peers }
}

func subnet(text string) config.Subnet { return config.Subnet{Prefix: netip.MustParsePrefix(text)} }

// openBGP returns an iBGP peer's OPEN and first KEEPALIVE.
func openBGP(holdTime uint16) []byte {
	open, _ := bgp.NewBGPOpenMessage(64496, holdTime, netip.MustParseAddr("192.0.2.1"), nil)
	b, _ := open.Serialize()
	return append(b, bgpwire.Keepalive()...)
}

// readBGP returns all that the collector says until it closes the connection.
func (f *fixture) readBGP(conn net.Conn) (said []string) {
	_ = conn.SetReadDeadline(time.Now().Add(weirtest.Timeout))
	b, _ := io.ReadAll(conn) // it may end in a reset
	for ; len(b) > 0; b = b[binary.BigEndian.Uint16(b[16:]):] {
		said = append(said, []string{1: "open", "update", "notification", "keepalive"}[b[18]])
		if b[18] == bgp.BGP_MSG_NOTIFICATION {
			said = append(said, strconv.Itoa(int(b[19])))
		}
	}
	return said
}

func TestBGPRefusesAnUnknownPeer(t *testing.T) {
	t.Parallel()
	f := bind(t, withBGP(t, config.BGPPeer{Subnet: subnet("127.0.1.0/24")}))
	defer f.run()()
	if said := f.readBGP(weirtest.Dial(t, "tcp", "127.0.2.1", f.env.Config.Collect.BGPListen)); said != nil || f.dropped("bgp_unknown_peer") != 1 {
		t.Errorf("the collector said %v", said)
	}
}

func TestBGPHoldTimerExpires(t *testing.T) {
	t.Parallel()
	f := bind(t, withBGP(t, config.BGPPeer{Subnet: subnet("127.0.1.0/24")}))
	defer f.run()()
	conn := weirtest.Dial(t, "tcp", "127.0.1.1", f.env.Config.Collect.BGPListen)
	weirtest.Send(t, conn, openBGP(3))
	if said := fmt.Sprint(slices.Compact(f.readBGP(conn))); said != "[open keepalive notification 4]" {
		t.Errorf("the collector said %s", said)
	}
	if opened := f.awaitRecords("127.0.1.1", schemas.BMPOpened, 1); string(opened.Payload) != schemas.OpenedByBGP {
		t.Errorf("the session opened with %q", opened.Payload)
	}
	f.awaitRecords("127.0.1.1", schemas.BMPClosed, 1)
}

func TestBGPKeepalivesGoOnWhileKafkaIsAway(t *testing.T) {
	t.Parallel()
	f := bind(t, withBGP(t, config.BGPPeer{Subnet: subnet("127.0.1.0/24")}))
	away, back := context.WithCancel(t.Context())
	f.broker.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		f.broker.SleepControl(func() { <-away.Done() })
		return nil, nil, false
	})
	defer f.run()()
	defer back()
	conn := weirtest.Dial(t, "tcp", "127.0.1.1", f.env.Config.Collect.BGPListen)
	update, _ := bgp.NewBGPUpdateMessage(nil, nil, nil).Serialize()
	var sender sync.WaitGroup
	defer sender.Wait()
	sender.Go(func() { _, _ = conn.Write(append(openBGP(3), bytes.Repeat(update, 100_000)...)) })
	// The reader waits 5 s for room, which is longer than the hold time, and then gives up.
	said := f.readBGP(conn)
	if got := fmt.Sprint(slices.Compact(slices.Clone(said))); got != "[open keepalive notification 6]" || len(said) < 7 {
		t.Errorf("the collector said %v", said)
	}
}
