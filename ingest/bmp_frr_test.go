package ingest_test

import (
	"testing"

	"github.com/weirflow/weir/ingest"
)

// The router is in AS 64500 (fbf4), and its peer in AS 64501.
func TestBMPParserUndoesFRRsPrepend(t *testing.T) {
	const frr, ownFirst = "FRRouting 8.4.4", "02 03 0000fbf4 0000fbf5 0000fbf6"
	const undone, kept = "10.0.0.0/8", "10.0.0.0/8 path [64500 64501 64502]/3"
	pre, post, out := bmpPeer{}.header(), bmpPeer{flags: 0x40}.header(), bmpPeer{flags: 0x50}.header()
	loc := bmpPeer{kind: 3}.header()
	copy(loc[26:], be32(64500))
	for _, tc := range []struct {
		name, router string
		header       []byte
		path         string
		overIBGP     bool
		want         string
	}{
		{"before policy", frr, pre, ownFirst, false, undone},
		{"after policy", frr, post, ownFirst, false, "adj-in-post " + undone},
		{"in a Loc-RIB", "FRRouting 10.2", loc, ownFirst, false, "loc " + undone},
		{"with a real prepend", frr, pre, "02 04 0000fbf4 0000fbf4 0000fbf5 0000fbf6", false, kept},
		{"without its own AS", frr, pre, "02 02 0000fbf5 0000fbf6", false, undone},
		{"a real prepend from over iBGP", frr, loc, ownFirst, true, "loc " + kept},
		{"an Adj-RIB-Out", frr, out, ownFirst, false, "adj-out-post " + kept},
		{"another make", "Cisco IOS XR 7.9", post, ownFirst, false, "adj-in-post " + kept},
		{"a later FRR", "FRRouting 11.0", post, ownFirst, false, "adj-in-post " + kept},
	} {
		first, resumed := ingest.NewBMPParser(ingest.AddPathAuto), ingest.NewBMPParser(ingest.AddPathAuto)
		parseBMP(first, bmpMessage(3, 4, bmpTLV(1, tc.router)), bmpPeer{}.up("", ""))
		snapshot, err := first.MarshalBinary()
		if err != nil || resumed.UnmarshalBinary(snapshot) != nil {
			t.Fatalf("%v: %s", err, snapshot)
		}
		attributes := [][]byte{asPath(tc.path), viaHop}
		if tc.overIBGP {
			attributes = append(attributes, bgpAttribute(0x40, 5, "00000064"))
		}
		for _, p := range []*ingest.BMPParser{first, resumed} {
			if got := parseBMP(p, bmpMessage(3, 0, tc.header, withOrigin("", "08 0a", attributes...))); got != "announce "+tc.want {
				t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
			}
		}
	}
}

// FRR sends bare headers for the OPENs of a session that came up before BMP was configured.
func TestBMPParserUndoesFRRsPrependWithoutOPENs(t *testing.T) {
	const bareOpen = "ffffffffffffffffffffffffffffffff 0013 01"
	peer := bmpPeer{}.header()
	up := bmpMessage(3, 3, peer, make([]byte, 12), hexBytes("c0000202 00b3 c000"+bareOpen+bareOpen))
	for _, tc := range []struct{ name, router, path, want string }{
		{"its own AS first", "FRRouting 8.4.4", "02 03 0000fbf4 0000fbf5 0000fbf6", ""},
		{"the peer's own prepend", "FRRouting 10.3", "02 03 0000fbf5 0000fbf5 0000fbf6", " path [64501 64501 64502]/3"},
		{"from a route server", "FRRouting 10.3", "02 02 0000fbf7 0000fbf6", " path [64503 64502]/2"},
		{"another make", "Cisco IOS XR 7.9", "02 03 0000fbf4 0000fbf5 0000fbf6", " path [64500 64501 64502]/3"},
	} {
		p := ingest.NewBMPParser(ingest.AddPathAuto)
		parseBMP(p, bmpMessage(3, 4, bmpTLV(1, tc.router)), up)
		got := parseBMP(p, bmpMessage(3, 0, peer, withOrigin("", "08 0a", asPath(tc.path), viaHop)))
		if want := "announce 10.0.0.0/8" + tc.want; got != want {
			t.Errorf("%s: got %q, want %q", tc.name, got, want)
		}
	}
}
