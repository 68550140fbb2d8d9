package bgpfeed

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/pipelines/internal/routes/bgpwire"
	"github.com/weirflow/weir/schemas"
)

var (
	peerID = netip.MustParseAddr("192.0.2.1")
	config = Config{LocalAS: 4200000000, PeerAS: 4200000001, LocalAddr: netip.MustParseAddr("2001:db8::9")}
)

func message(kind byte, body ...byte) []byte {
	b := binary.BigEndian.AppendUint16(bytes.Repeat([]byte{0xff}, 16), uint16(bgp.BGP_HEADER_LENGTH+len(body)))
	return append(append(b, kind), body...)
}

// update announces the NLRI with one AS_SEQUENCE of the given bytes.
func update(hops byte, path []byte, nlri ...byte) []byte {
	attributes := slices.Concat([]byte{0x40, 1, 1, 0, 0x40, 3, 4, 198, 51, 100, 1, 0x40, 2, byte(2 + len(path)), 2, hops}, path)
	return message(bgp.BGP_MSG_UPDATE, slices.Concat([]byte{0, 0, 0, byte(len(attributes))}, attributes, nlri)...)
}

// converse gives a Speaker the stream byte by byte.
func converse(c Config, stream []byte) (reply, messages []byte, err error) {
	s, used := New(c), 0
	for end := 1; end <= len(stream) && err == nil; end++ {
		var out Output
		out, err = s.Receive(stream[used:end])
		reply, messages, used = append(reply, out.Reply...), append(messages, out.BMP...), used+out.Used
	}
	return reply, messages, err
}

func TestSpeakerConvertsBGPToBMP(t *testing.T) {
	addPath := bgp.NewCapAddPath([]*bgp.CapAddPathTuple{bgp.NewCapAddPathTuple(bgp.RF_IPv4_UC, bgp.BGP_ADD_PATH_SEND)})
	oddVersion := bgp.NewCapUnknown(bgp.BGP_CAP_SOFT_VERSION, []byte("FRR"))
	modern := bgpwire.Serialize(bgpwire.NewOpen(config.PeerAS, peerID, addPath, oddVersion, bgp.NewCapFQDN("edge-1", "")))
	capabilities := modern[31:]
	long := message(bgp.BGP_MSG_OPEN, slices.Concat(modern[19:28], []byte{255, 255, 0, byte(3 + len(capabilities)), 2, 0, byte(len(capabilities))}, capabilities)...)
	withPathID := update(1, []byte{0, 1, 0, 0}, 0, 0, 0, 0, 8, 10) // which also parses as four default routes and one more
	for _, tc := range []struct {
		name         string
		as           uint32
		open, update []byte
		want         string
	}{
		{"ADD-PATH and four-byte ASes", config.PeerAS, modern, withPathID, "edge-1 4200000001 1 10.0.0.0/8 [65536]"},
		{"long parameters", config.PeerAS, long, withPathID, "edge-1 4200000001 1 10.0.0.0/8 [65536]"},
		{"no capabilities", 1, message(bgp.BGP_MSG_OPEN, 4, 0, 1, 0, 90, 192, 0, 2, 1, 0), update(2, []byte{0, 1, 0, 2}, 8, 10), " 1 1 10.0.0.0/8 [1 2]"},
	} {
		c := config
		c.PeerAS = tc.as
		reply, messages, err := converse(c, slices.Concat(tc.open, bgpwire.Keepalive(), tc.update, bgpwire.Keepalive()))
		if err != nil || reply[18] != bgp.BGP_MSG_OPEN || !bytes.Equal(reply[binary.BigEndian.Uint16(reply[16:]):], bgpwire.Keepalive()) {
			t.Fatalf("%s: the reply is %x, and the error %v", tc.name, reply, err)
		}
		parser, got := ingest.NewBMPParser(ingest.AddPathAuto), ""
		for n, _ := ingest.SplitBMP(messages); n > 0 && err == nil; n, _ = ingest.SplitBMP(messages) {
			err = parser.Parse(1, messages[:n], func(u *schemas.RouteUpdate) {
				if u.Action == schemas.Announce {
					got = fmt.Sprintf("%s %d %d %v %v", parser.Name(), u.Peer.AS, len(u.Routes), u.Routes[0].Prefix, u.Attributes.ASPath)
				}
			})
			messages = messages[n:]
		}
		if got != tc.want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", tc.name, got, err, tc.want)
		}
	}
}

func TestSpeakerNotifiesThePeerOfItsFault(t *testing.T) {
	open := bgpwire.Serialize(bgpwire.NewOpen(config.PeerAS, peerID))
	for name, tc := range map[string]struct{ stream, want []byte }{
		"another AS":            {bgpwire.Serialize(bgpwire.NewOpen(7, peerID)), []byte{2, 2}},
		"no usable family":      {bgpwire.Serialize(bgpwire.NewOpen(config.PeerAS, peerID, bgp.NewCapMultiProtocol(bgp.RF_LS))), []byte{2, 7}},
		"a short OPEN":          {message(bgp.BGP_MSG_OPEN, 4), []byte{2, 0}},
		"routes before an OPEN": {update(0, nil), []byte{5, 0}},
		"a second OPEN":         {slices.Concat(open, open), []byte{5, 2}},
		"not BGP":               {[]byte("GET / HTTP/1.1\r\nHost: weir\r\n"), []byte{1, 1}},
		"too long":              {message(bgp.BGP_MSG_UPDATE, make([]byte, 4096)...), []byte{1, 2}},
		"its own notification":  {message(bgp.BGP_MSG_NOTIFICATION, 6, 2), nil},
	} {
		_, messages, err := converse(config, tc.stream)
		got := bgpwire.Notification(err)
		if got != nil {
			got = got[19:21]
		}
		if err == nil || len(messages) > 0 || !bytes.Equal(got, tc.want) {
			t.Errorf("%s: the error is %v, and the notification %v", name, err, got)
		}
	}
}

func FuzzSpeaker(f *testing.F) {
	f.Add(slices.Concat(bgpwire.Serialize(bgpwire.NewOpen(config.PeerAS, peerID, bgp.NewCapFQDN("a", "b"))), bgpwire.Keepalive(), update(0, nil, 8, 10)))
	f.Fuzz(func(t *testing.T, stream []byte) {
		out, err := New(config).Receive(stream)
		bgpwire.Notification(err)
		for b := out.BMP; len(b) > 0; {
			n, err := ingest.SplitBMP(b)
			if n == 0 {
				t.Fatalf("%x is not BMP: %v", b, err)
			}
			b = b[n:]
		}
	})
}
