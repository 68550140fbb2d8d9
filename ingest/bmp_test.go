package ingest_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

// ADD-PATH capabilities for IPv4 unicast.
const (
	canReceive = "45 04 0001 01 01"
	canSend    = "45 04 0001 01 02"
	canBoth    = "45 04 0001 01 03"
)

// eitherWay is 10.1.1.0/24 and 10.2.2.0/24, or the second with a path identifier.
const (
	eitherWay  = "18 0a0101 18 0a0202"
	asPlain    = "announce 10.1.1.0/24 10.2.2.0/24"
	asWithPath = "announce 10.2.2.0/24 id 403308801"
)

// parseBMP returns a line for each route update or error.
func parseBMP(p *ingest.BMPParser, messages ...[]byte) string {
	var lines []string
	for _, message := range messages {
		err := p.Parse(1, message, func(u *schemas.RouteUpdate) {
			if u.Action != schemas.PeerUp {
				lines = append(lines, describeUpdate(u))
			}
		})
		if err != nil {
			lines = append(lines, "error: "+err.Error())
		} else if p.Fault() != nil {
			lines = append(lines, "fault: "+p.Fault().Error())
		}
	}
	return strings.Join(lines, "\n")
}

func TestSplitBMP(t *testing.T) {
	for _, tc := range []struct {
		name, input string
		want        int
		problem     string
	}{
		{"nothing", "", 0, ""},
		{"half a header", "03 0000", 0, ""},
		{"half a body", "03 00000008 04 00", 0, ""},
		{"one of two", "03 00000007 04 00 03 00000006 04", 7, ""},
		{"version 4", "04 00000006 04", 6, ""},
		{"the longest", "03 00080000 00", 0, ""},
		{"too long", "03 00080001 00", 0, "limit is 524288"},
		{"shorter than its header", "03 00000005 00", 0, "claims 5 bytes"},
		{"HTTP", "47", 0, "not BMP version 3 or 4"},
	} {
		n, err := ingest.SplitBMP(hexBytes(tc.input))
		if n != tc.want || (err == nil) != (tc.problem == "") || err != nil && !strings.Contains(err.Error(), tc.problem) {
			t.Errorf("%s: got %d, %v; want %d, %q", tc.name, n, err, tc.want, tc.problem)
		}
	}
}

const (
	rd65000 = "0000 fde8 00000001"
	hop6    = "20010db8000000000000000000000009"
	local6  = "fe800000000000000000000000000009"
	none6   = "00000000000000000000000000000000"
	vpnHop  = "0c 0000000000000000 c0000209 00"
	evpnHop = "0019 46 04 c0000209 00"
	evpn5   = "05 22" + rd65000 + "00000000000000000000 00000000 18 0a010100 00000000 000641"
	evpn3   = "03 11" + rd65000 + "00000000 20 c0000209"
)

var updateCases = []struct {
	name   string
	peer   bmpPeer
	update []byte
	want   string
}{
	{"withdrawals come first", bmpPeer{},
		withOrigin("08 0b", "00 18 0a0101", viaPath, viaHop, mpUnreach("0002 01 20 20010db8")),
		"withdraw 11.0.0.0/8\nwithdraw ipv6-unicast 2001:db8::/32\nannounce 0.0.0.0/0 10.1.1.0/24"},
	{"unused flag bits are ignored", bmpPeer{}, withOrigin("", "08 0a", viaPath, bgpAttribute(0x4f, 3, "c0000209")), "announce 10.0.0.0/8"},
	{"two UPDATEs in one message", bmpPeer{}, append(announcing("08 0a"), announcing("08 0b")...), "announce 10.0.0.0/8\nannounce 11.0.0.0/8"},
	{"host bits are cleared", bmpPeer{}, announcing("17 0a0101"), "announce 10.1.0.0/23"},
	{"every kept attribute", bmpPeer{flags: 0x40},
		withOrigin("", "08 0a", viaPath, viaHop, bgpAttribute(0x40, 1, "01"), bgpAttribute(0x80, 4, "00000007"),
			bgpAttribute(0x40, 5, "000000c8"), bgpAttribute(0xc0, 8, "fde80001 ffffff01"), bgpAttribute(0xc0, 32, "fa56ea00 00000001 00000002")),
		"announce adj-in-post 10.0.0.0/8 [65000:1 65535:65281] [4200000000:1:2] origin 1 med 7 pref 200"},
	{"a broken attribute that is not kept", bmpPeer{flags: 0x50},
		withOrigin("", "08 0a", viaPath, viaHop, bgpAttribute(0xc0, 23, "ff"), bgpAttribute(0xc0, 16, "01")), "announce adj-out-post 10.0.0.0/8"},
	{"the first of two like attributes", bmpPeer{flags: 0x10},
		withOrigin("", "08 0a", viaPath, asPath("02 01 00000001"), viaHop), "announce adj-out-pre 10.0.0.0/8"},
	{"a set counts as one and a confederation as none", bmpPeer{},
		withOrigin("", "08 0a", asPath("03 01 00000009 02 01 00000001 01 02 00000003 00000002"), viaHop), "announce 10.0.0.0/8 path [1 3 2]/2 from 1 within [9]"},
	{"AS4_PATH", bmpPeer{flags: 0x20},
		withOrigin("", "08 0a", asPath("02 03 0001 5ba0 0003"), bgpAttribute(0xc0, 17, "02 02 fa56ea00 00000003"), viaHop),
		"announce 10.0.0.0/8 path [1 4200000000 3]/3"},
	{"an AS4_PATH longer than the path is ignored", bmpPeer{flags: 0x20},
		withOrigin("", "08 0a", asPath("02 01 5ba0"), bgpAttribute(0xc0, 17, "02 02 fa56ea00 00000003"), viaHop), "announce 10.0.0.0/8 path [23456]/1"},
	{"an AS4_PATH from before an aggregation is ignored", bmpPeer{flags: 0x20},
		withOrigin("", "08 0a", asPath("02 01 0005"), bgpAttribute(0xc0, 17, "02 01 fa56ea00"),
			bgpAttribute(0xc0, 7, "0005 c0000209"), bgpAttribute(0xc0, 18, "fa56ea00 c0000209"), viaHop), "announce 10.0.0.0/8 path [5]/1"},
	{"a two-byte path that is not flagged", bmpPeer{},
		withOrigin("", "08 0a", asPath("02 03 0001 0002 0003"), viaHop), "announce 10.0.0.0/8 path [1 2 3]/3"},
	{"IPv6 with a link-local next hop", bmpPeer{kind: 1, rd: 65000<<32 | 7},
		withOrigin("", "", viaPath, mpReach("0002 01 20"+hop6+local6+"00 30 20010db80001")),
		"announce vrf 65000:7 ipv6-unicast 2001:db8:1::/48 via 2001:db8::9"},
	{"only a link-local next hop", bmpPeer{},
		withOrigin("", "", viaPath, mpReach("0002 01 20"+none6+local6+"00 20 20010db8")), "announce ipv6-unicast 2001:db8::/32 via fe80::9"},
	{"IPv4 over only a link-local next hop", bmpPeer{},
		withOrigin("", "", viaPath, mpReach("0001 01 20"+none6+local6+"00 08 0a")), "announce 10.0.0.0/8 via fe80::9"},
	{"VPN over only a link-local next hop", bmpPeer{},
		withOrigin("", "", viaPath, mpReach("0001 80 30 0000000000000000"+none6+"0000000000000000"+local6+"00 60 000641"+rd65000+"0a")),
		"announce ipv4-vpn 10.0.0.0/8 rd 65000:1 label 100 via fe80::9"},
	{"a confederation's sequence and set", bmpPeer{},
		withOrigin("", "08 0a", asPath("03 02 00000009 00000008 04 01 00000007 02 01 00000001"), viaHop), "announce 10.0.0.0/8 path [1]/1 within [9 8 7]"},
	{"a route from within the confederation", bmpPeer{},
		withOrigin("", "08 0a", asPath("03 01 00000009"), viaHop), "announce 10.0.0.0/8 path []/0 within [9]"},
	{"a confederation before AS4_PATH", bmpPeer{flags: 0x20},
		withOrigin("", "08 0a", asPath("03 01 0009 02 02 0001 5ba0"), bgpAttribute(0xc0, 17, "03 01 00000008 02 01 fa56ea00"), viaHop),
		"announce 10.0.0.0/8 path [1 4200000000]/2 within [9]"},
	{"a path that ends in two sets", bmpPeer{},
		withOrigin("", "08 0a", asPath("02 02 00000001 00000002 01 01 00000003 01 01 00000004"), viaHop), "announce 10.0.0.0/8 path [1 2 3 4]/4 from 2"},
	{"a set within the path", bmpPeer{},
		withOrigin("", "08 0a", asPath("02 01 00000001 01 02 00000002 00000003 02 01 00000004"), viaHop), "announce 10.0.0.0/8 path [1 2 3 4]/3"},
	{"our own aggregate", bmpPeer{}, withOrigin("", "08 0a", asPath("01 02 00000002 00000003"), viaHop), "announce 10.0.0.0/8 path [2 3]/1 from 0"},
	{"route targets of each type, and a route origin", bmpPeer{},
		withOrigin("", "08 0a", viaPath, viaHop, bgpAttribute(0xc0, 16,
			"0202 fa56ea00 0003 0102 c0000201 0002 0002 fde8 00000001 0202 0000fde8 0001 0003 fde8 00000009 4002 fde8 00000008")),
		"announce 10.0.0.0/8 targets [65000:1 192.0.2.1:2 4200000000:3]"},
	{"IPv4 over an IPv6 next hop", bmpPeer{},
		withOrigin("", "", viaPath, mpReach("0001 01 10"+hop6+"00 08 0a")), "announce 10.0.0.0/8 via 2001:db8::9"},
	{"a label stack", bmpPeer{},
		withOrigin("", "", viaPath, mpReach("0001 04 04 c0000209 00 38 000640 000c81 0a")), "announce ipv4-labeled 10.0.0.0/8 label 200"},
	{"VPN", bmpPeer{kind: 3, flags: 0x80},
		withOrigin("", "", viaPath, mpReach("0001 80"+vpnHop+"70 000641"+rd65000+"0a0101")), "announce loc ipv4-vpn 10.1.1.0/24 rd 65000:1 label 100"},
	{"SRv6 sets no bottom-of-stack bit", bmpPeer{},
		withOrigin("", "", viaPath, bgpAttribute(0xc0, 40, ""), mpReach("0002 80 18 0000000000000000"+hop6+"00 78 000640 0000 fde9 00000001 20010db8")),
		"announce ipv6-vpn 2001:db8::/32 rd 65001:1 label 100 via 2001:db8::9"},
	{"a withdrawal's label means nothing", bmpPeer{},
		bgpUpdate("", "", mpUnreach("0001 80 70 800000"+rd65000+"0a0101 70 000640"+rd65000+"0a0202")),
		"withdraw ipv4-vpn 10.1.1.0/24 rd 65000:1 10.2.2.0/24 rd 65000:1"},
	{"EVPN type 5 among others", bmpPeer{},
		withOrigin("", "", viaPath, mpReach(evpnHop+evpn3+evpn5)), "announce evpn 10.1.1.0/24 rd 65000:1 label 100"},
	{"a VNI is no label", bmpPeer{},
		withOrigin("", "", viaPath, bgpAttribute(0xc0, 16, "030c000000000008"), mpReach(evpnHop+evpn5)), "announce evpn 10.1.1.0/24 rd 65000:1"},
	{"EVPN without type 5", bmpPeer{}, withOrigin("", "", viaPath, mpReach(evpnHop+evpn3)), ""},
	{"an unknown family beside a known one", bmpPeer{},
		withOrigin("08 0b", "", viaPath, mpReach("0019 41 04 c0000209 00 ffff")), "withdraw 11.0.0.0/8"},
	{"End-of-RIB", bmpPeer{}, bgpUpdate("", ""), "end_of_rib"},
	{"End-of-RIB of IPv6", bmpPeer{}, bgpUpdate("", "", mpUnreach("0002 01")), "end_of_rib ipv6-unicast"},
	{"a bad prefix spoils its whole message", bmpPeer{}, withOrigin("08 0b", "21 0a010101ff", viaPath, viaHop),
		"error: peer 192.0.2.9: ipv4-unicast routes: a prefix of length 33: network bit length is too long"},
	{"an attribute that overruns and hides any routes", bmpPeer{}, bgpUpdate("", "", hexBytes("40 02 09 00")),
		"error: peer 192.0.2.9: an attribute overruns the path attributes"},
	{"a keepalive", bmpPeer{}, bgpMessage(4), "error: peer 192.0.2.9: route monitoring holds a BGP message of type 4, not an UPDATE"},
}

func TestBMPUpdates(t *testing.T) {
	p := ingest.NewBMPParser(ingest.AddPathAuto) // one for all, since an error must leave it usable
	for _, tc := range updateCases {
		if got := parseBMP(p, tc.peer.monitor(tc.update)); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", tc.name, got, tc.want)
		}
	}
	if got, want := p.Counts(), (ingest.BMPCounts{Unsupported: 1}); got != want {
		t.Errorf("counts are %+v, want %+v", got, want)
	}
}

func TestAddPathNeedsBothSides(t *testing.T) {
	for _, tc := range []struct {
		name           string
		peer           bmpPeer
		sent, received string
		pathIDs        bool
	}{
		{"offered by the router alone", bmpPeer{}, canBoth, "", false},
		{"offered by the peer alone", bmpPeer{}, "", canBoth, false},
		{"both would only receive", bmpPeer{}, canReceive, canReceive, false},
		{"agreed inbound", bmpPeer{}, canReceive, canSend, true},
		{"agreed inbound, seen outbound", bmpPeer{flags: 0x10}, canReceive, canSend, false},
		{"agreed outbound, seen inbound", bmpPeer{}, canSend, canReceive, false},
		{"agreed outbound", bmpPeer{flags: 0x10}, canSend, canReceive, true},
		{"agreed for another family", bmpPeer{}, "45 04 0002 01 03", "45 04 0002 01 03", false},
		{"any mention for a Loc-RIB", bmpPeer{kind: 3}, canSend, canSend, true},
	} {
		got := parseBMP(ingest.NewBMPParser(ingest.AddPathAuto), tc.peer.up(tc.sent, tc.received), tc.peer.monitor(announcing(eitherWay)))
		if strings.Contains(got, " id ") != tc.pathIDs || !strings.Contains(got, "10.2.2.0/24") {
			t.Errorf("%s: got %q", tc.name, got)
		}
	}
}

func TestAddPathUsedButNeverAnnounced(t *testing.T) {
	var peer bmpPeer
	p := ingest.NewBMPParser(ingest.AddPathAuto)
	// Read without identifiers, each of these is default routes and nonsense.
	got := parseBMP(p, peer.up("", ""), peer.monitor(announcing("00000001 18 0a0101")), peer.monitor(announcing(eitherWay)),
		peer.monitor(announcing("00000000 08 0a")), peer.monitor(announcing("00010203 10 080a")), peer.monitor(announcing(eitherWay)))
	want := "announce 10.1.1.0/24 id 1\n" + asPlain + "\nannounce 10.0.0.0/8\nannounce 8.10.0.0/16 id 66051\n" + asWithPath
	if got != want || p.Counts().Retried != 3 {
		t.Errorf("after %d retries, got\n%s\nwant 3 and\n%s", p.Counts().Retried, got, want)
	}
}

func TestAddPathAgreedButNotUsed(t *testing.T) {
	var peer bmpPeer
	p := ingest.NewBMPParser(ingest.AddPathAuto)
	if got := parseBMP(p, peer.up(canBoth, canBoth), peer.monitor(announcing("18 0a0101"))); got != "announce 10.1.1.0/24" {
		t.Errorf("got %q", got)
	}
}

func TestAddPathOverride(t *testing.T) {
	var peer bmpPeer
	if got := parseBMP(ingest.NewBMPParser(ingest.AddPathAlways), peer.up("", ""), peer.monitor(announcing(eitherWay))); got != asWithPath {
		t.Errorf("always: got %q", got)
	}
	got := parseBMP(ingest.NewBMPParser(ingest.AddPathNever), peer.up(canBoth, canBoth),
		peer.monitor(announcing(eitherWay)), peer.monitor(announcing("00000001 18 0a0101")))
	if !strings.HasPrefix(got, asPlain+"\nerror: ") {
		t.Errorf("never: got %q", got)
	}
}

func TestLocRIBsAreToldApartByDistinguisher(t *testing.T) {
	red, blue := bmpPeer{kind: 3, rd: 1}, bmpPeer{kind: 3, rd: 2}
	got := parseBMP(ingest.NewBMPParser(ingest.AddPathAuto), red.up(canBoth, canBoth), blue.up(canBoth, canBoth), blue.up("", ""),
		red.down(), red.monitor(announcing(eitherWay)), blue.monitor(announcing(eitherWay)))
	want := "peer_down loc vrf 0:1\nannounce loc vrf 0:1 10.1.1.0/24 10.2.2.0/24\nannounce loc vrf 0:2 10.2.2.0/24 id 403308801"
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestPeerUpNamesTheRoutersSide(t *testing.T) {
	var got schemas.RouteUpdate
	err := ingest.NewBMPParser(ingest.AddPathAuto).Parse(5, bmpPeer{}.up("41 04 fa56ea00", "", bmpTLV(0, "note"), bmpTLV(3, "red")),
		func(u *schemas.RouteUpdate) { got = *u })
	if err != nil || got.Time != 5 || got.LocalAS != 4200000000 || got.LocalAddr.String() != "192.0.2.2" ||
		got.LocalBGPID.String() != "192.0.2.1" || got.TableName != "red" || got.Peer.AS != 64501 || got.Peer.Addr.String() != "192.0.2.9" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestPeerUpWithUnreadableOpens(t *testing.T) {
	var peer bmpPeer
	bare, whole := bgpMessage(1), bgpOpen(canBoth)
	for name, tc := range map[string]struct {
		opens   []byte
		localAS uint32
	}{
		"both bare":     {slices.Concat(bare, bare), 0},
		"sent bare":     {slices.Concat(bare, whole), 0},
		"received bare": {slices.Concat(whole, bare), 64500},
		"overrun":       {slices.Concat(whole, bgpOpen("45 09 00")), 64500},
	} {
		up := bmpMessage(3, 3, peer.header(), make([]byte, 12), hexBytes("c0000202 00b3 c000"), tc.opens, bmpTLV(3, "red"))
		p := ingest.NewBMPParser(ingest.AddPathAuto)
		var got schemas.RouteUpdate
		err := p.Parse(1, up, func(u *schemas.RouteUpdate) { got = *u })
		if err != nil || got.Action != schemas.PeerUp || got.LocalAddr.String() != "192.0.2.2" || got.LocalAS != tc.localAS || got.TableName != "red" {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
		if got := parseBMP(p, peer.monitor(announcing("00000001 08 0a"))); got != "announce 10.0.0.0/8 id 1" {
			t.Errorf("%s: a route with a path identifier gives %q", name, got)
		}
		if got := parseBMP(p, peer.up(canBoth, canBoth), up, peer.monitor(announcing(eitherWay))); got != asWithPath {
			t.Errorf("%s: after a Peer Up with whole OPENs, got %q", name, got)
		}
	}
}

func TestAddPathOfPeersThatShareALinkLocalAddress(t *testing.T) {
	first, second := bmpPeer{linkLocal: "0000fbf5 0a000001"}, bmpPeer{linkLocal: "0000fbf5 0a000002"}
	p := ingest.NewBMPParser(ingest.AddPathAuto)
	got := parseBMP(p, first.up(canBoth, canBoth), second.up("", ""), second.monitor(announcing(eitherWay)), second.down(), first.monitor(announcing(eitherWay)))
	if want := asPlain + "\npeer_down\n" + asWithPath; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	err := p.UnmarshalBinary([]byte(`{"version":1,"peers":[{"peer":{"type":0,"rd":0,"addr":"fe80::9"},"views":[{},{"path_ids":2}]}]}`))
	if got := parseBMP(p, first.monitor(announcing(eitherWay))); err != nil || got != asWithPath {
		t.Errorf("from a snapshot of version 1: got %q, %v", got, err)
	}
}

func TestOpenWithExtendedParameters(t *testing.T) {
	var peer bmpPeer
	open := bgpMessage(1, hexBytes("04 fbf4 00b4 c0000201 ff ff 0009 02 0006"+canBoth))
	up := bmpMessage(3, 3, peer.header(), make([]byte, 20), open, open)
	if got := parseBMP(ingest.NewBMPParser(ingest.AddPathAuto), up, peer.monitor(announcing(eitherWay))); got != asWithPath {
		t.Errorf("got %q", got)
	}
}

func version4(peer bmpPeer, tlvs ...[]byte) []byte {
	return bmpMessage(4, 0, peer.header(), slices.Concat(tlvs...))
}

func TestBMPVersion4(t *testing.T) {
	update, stateless := announcing(eitherWay), indexedTLV(1, 0, hexBytes(canReceive))
	got := parseBMP(ingest.NewBMPParser(ingest.AddPathAuto),
		version4(bmpPeer{}, indexedTLV(3, 0, []byte("global")), indexedTLV(4, 0, update), indexedTLV(5, 1, be32(2))),
		version4(bmpPeer{}, indexedTLV(7, 0, update), stateless), // another draft's number
		version4(bmpPeer{flags: 0x10}, stateless, indexedTLV(4, 0, update)),
		version4(bmpPeer{}, stateless))
	want := asPlain + "\n" + asWithPath + "\nannounce adj-out-pre 10.1.1.0/24 10.2.2.0/24\nerror: peer 192.0.2.9: no TLV holds a BGP message"
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestBMPSnapshotKeepsNameAndCapabilities(t *testing.T) {
	var peer bmpPeer
	first, second := ingest.NewBMPParser(ingest.AddPathAuto), ingest.NewBMPParser(ingest.AddPathAuto)
	parseBMP(first, bmpMessage(3, 4, bmpTLV(1, "a router"), bmpTLV(2, "edge\x1b-1\x00")), peer.up(canBoth, canBoth))
	snapshot, err := first.MarshalBinary()
	if err == nil {
		err = second.UnmarshalBinary(snapshot)
	}
	if got := parseBMP(second, peer.monitor(announcing(eitherWay))); err != nil || got != asWithPath || second.Name() != "edge-1" {
		t.Errorf("router %q gives %q, %v", second.Name(), got, err)
	}
	if second.UnmarshalBinary([]byte(`{"version":3}`)) == nil {
		t.Error("a snapshot of a later version was accepted")
	}
}

// checkUpdate holds for any input: what is emitted is fit for a RIB.
func checkUpdate(t *testing.T, u *schemas.RouteUpdate) {
	for _, r := range u.Routes {
		if !r.Prefix.IsValid() || r.Prefix != r.Prefix.Masked() {
			t.Fatalf("emitted prefix %v", r.Prefix)
		}
	}
	if (u.Action == schemas.Announce) != (u.Attributes != nil) {
		t.Fatalf("emitted %+v", u)
	}
}

func FuzzBMP(f *testing.F) {
	for _, tc := range updateCases {
		f.Add(slices.Concat(tc.peer.up(canBoth, ""), tc.peer.monitor(tc.update), tc.peer.down()))
	}
	for _, tc := range malformedAttributes {
		f.Add(bmpPeer{}.monitor(tc.update()))
	}
	f.Add(version4(bmpPeer{}, indexedTLV(1, 0, hexBytes(canReceive)), indexedTLV(4, 0, announcing(eitherWay))))
	f.Add(bmpMessage(3, 4, bmpTLV(2, "edge")))
	f.Fuzz(func(t *testing.T, b []byte) {
		p := ingest.NewBMPParser(ingest.AddPathAuto)
		for n, _ := ingest.SplitBMP(b); n > 0; n, _ = ingest.SplitBMP(b) {
			emitted := false
			err := p.Parse(1, b[:n:n], func(u *schemas.RouteUpdate) { emitted = true; checkUpdate(t, u) })
			if err != nil && (emitted || strings.Contains(err.Error(), "panicked")) {
				t.Fatalf("emitted: %v; error: %v", emitted, err)
			}
			b = b[n:]
		}
	})
}

func TestBMPWithBadSecondUpdateEmitsNothing(t *testing.T) {
	message := bmpPeer{}.monitor(append(announcing("08 0a"), announcing("18 0b")...))
	if got := parseBMP(ingest.NewBMPParser(ingest.AddPathAuto), message); !strings.HasPrefix(got, "error: ") {
		t.Errorf("got %q", got)
	}
}
