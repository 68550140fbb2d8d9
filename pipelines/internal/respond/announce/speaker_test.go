package announce

import (
	"bytes"
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/routes/bgpwire"
)

var host = netip.MustParsePrefix("192.0.2.1/32")

// The bytes are worked out from RFC 8955, section 4.2, and RFC 8956, section 3.1.
func TestFlowSpecEncoding(t *testing.T) {
	for want, m := range map[string]mitigation.Match{
		"13 0120c0000201 038111 06017b91076c 0a93012c": {Destination: host, Proto: 17, SrcPorts: []uint16{123, 1900}, MinSize: 300},
		"11 0120c0000201 038106 058150 090102c215":     {Destination: host, Proto: 6, DstPorts: []uint16{80}, FlagsSet: 2, FlagsClear: 0x15},
		"0c 0120c0000201 038111 0c8102":                {Destination: host, Proto: 17, Fragments: true},
		"0c 01300020010db80001 03813a":                 {Destination: netip.MustParsePrefix("2001:db8:1::/48"), Proto: 58},
	} {
		if got := hex.EncodeToString([]byte(routeOf(mitigation.FlowSpec, &m).key().nlri)); got != strings.ReplaceAll(want, " ", "") {
			t.Errorf("%v is %s, want %s", &m, got, want)
		}
	}
}

func greeting(as uint32, families ...bgp.Family) []byte {
	var capabilities []bgp.ParameterCapabilityInterface
	for _, f := range families {
		capabilities = append(capabilities, bgp.NewCapMultiProtocol(f))
	}
	return append(bgpwire.Serialize(bgpwire.NewOpen(as, netip.MustParseAddr("10.0.0.1"), capabilities...)), bgpwire.Keepalive()...)
}

func testSpeaker() *speaker {
	return newSpeaker(&config.Default().Detect.Mitigation, &config.MitigationPeer{}, netip.IPv6Loopback())
}

func TestSpeakerSendsWhatThePeerTakesUntilItExpires(t *testing.T) {
	s, now := testSpeaker(), time.Unix(1e9, 0)
	if _, _, err := s.receive(greeting(64496, bgp.RF_IPv4_UC)); err != nil {
		t.Fatal(err)
	}
	rule := func(id string, method mitigation.Method, life time.Duration) mitigation.Rule {
		return mitigation.Rule{ID: id, Method: method, Target: attack.Target{Prefix: host}, Matches: []mitigation.Match{{Destination: host}}, Expires: now.Add(life)}
	}
	rules := []mitigation.Rule{rule("short", mitigation.Blackhole, time.Second), rule("long", mitigation.Blackhole, time.Minute), rule("other", mitigation.FlowSpec, time.Hour)}
	r := routeOf(mitigation.Blackhole, &rules[0].Matches[0])
	if updates, held := s.sync(rules, now); !bytes.HasPrefix(updates, s.announcement(r)) || !slices.Equal(held, []string{"short", "long"}) {
		t.Errorf("at first it sent %x for %q", updates, held)
	}
	if updates, _ := s.sync(rules, now.Add(time.Second)); updates != nil {
		t.Errorf("it sent %x while another rule has the same route", updates)
	}
	if _, reply, _ := s.receive(bgpwire.Serialize(bgp.NewBGPRouteRefreshMessage(1, 0, 1))); !bytes.Equal(reply, s.announcement(r)) {
		t.Errorf("it answered a refresh with %x", reply)
	}
	if updates, held := s.sync(rules, now.Add(time.Minute)); !bytes.Equal(updates, withdrawal(r)) || held != nil {
		t.Errorf("at the end it sent %x for %q", updates, held)
	}
}

func TestSpeakerRefusesTheWrongPeer(t *testing.T) {
	for _, open := range [][]byte{greeting(7, bgp.RF_IPv4_UC), greeting(64496, bgp.RF_EVPN), bgpwire.Keepalive()} {
		if _, _, err := testSpeaker().receive(open); err == nil {
			t.Errorf("it took %x", open)
		}
	}
}

func FuzzSpeaker(f *testing.F) {
	f.Add(greeting(64496, bgp.RF_FS_IPv6_UC))
	f.Fuzz(func(t *testing.T, b []byte) {
		if used, _, _ := testSpeaker().receive(b); used > len(b) {
			t.Errorf("it used %d of %d bytes", used, len(b))
		}
	})
}
