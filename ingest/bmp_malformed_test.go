package ingest_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/ingest"
)

type malformedAttribute struct {
	attribute []byte
	fault     string
}

// update withdraws 11/8, and announces 10/8 and 2001:db8::/32.
func (m malformedAttribute) update() []byte {
	return withOrigin("08 0b", "08 0a", mpReach("0002 01 10"+hop6+"00 20 20010db8"), m.attribute, viaPath, viaHop)
}

// The faults for which RFC 7606 and its successors have the routes withdrawn.
var malformedAttributes = []malformedAttribute{
	{bgpAttribute(0x40, 1, ""), "ORIGIN has 0 bytes"},
	{bgpAttribute(0x40, 1, "03"), "ORIGIN has the unknown value 3"},
	{bgpAttribute(0xc0, 1, "00"), "ORIGIN has the flags 0xc0, not 0x40"},
	{bgpAttribute(0x80, 2, "02 01 00000001"), "AS_PATH has the flags"},
	{asPath("05 01 00000001"), "AS_PATH: "},
	{asPath("02 00"), "AS_PATH: "},
	{asPath("02 02 00000001"), "AS_PATH: "},
	{asPath("02 01 00000001 02"), "AS_PATH: "},
	{asPath("02 02 00000001 00000000"), "AS_PATH holds AS 0"},
	{bgpAttribute(0x40, 3, "c00002"), "NEXT_HOP has 3 bytes"},
	{bgpAttribute(0x40, 3, hop6), "NEXT_HOP has 16 bytes"},
	{bgpAttribute(0x80, 4, "0001"), "MULTI_EXIT_DISC has 2 bytes"},
	{bgpAttribute(0x40, 4, "00000001"), "MULTI_EXIT_DISC has the flags"},
	{bgpAttribute(0x40, 5, "64"), "LOCAL_PREF has 1 bytes"},
	{bgpAttribute(0xc0, 8, ""), "COMMUNITIES has 0 bytes"},
	{bgpAttribute(0xc0, 8, "fde80001 00"), "COMMUNITIES has 5 bytes"},
	{bgpAttribute(0x80, 9, "0a"), "ORIGINATOR_ID has 1 bytes"},
	{bgpAttribute(0x80, 10, "0a0000"), "CLUSTER_LIST has 3 bytes"},
	{bgpAttribute(0xc0, 16, "0002 fde8"), "EXTENDED_COMMUNITIES has 4 bytes"},
	{bgpAttribute(0xc0, 25, "0002"), "IPV6_EXTENDED_COMMUNITIES has 2 bytes"},
	{bgpAttribute(0xc0, 32, "00000001"), "LARGE_COMMUNITY has 4 bytes"},
	{bgpAttribute(0xc0, 35, "0001"), "ONLY_TO_CUSTOMER has 2 bytes"},
	{bgpAttribute(0xc0, 128, "0001"), "ATTR_SET has 2 bytes"},
	{bgpAttribute(0xc0, 128, "00000001 80 0f 03 000201"), "ATTR_SET holds routes"},
	{bgpAttribute(0xc0, 128, "00000001 40 01 02 0000"), "in ATTR_SET: ORIGIN has 2 bytes"},
	{hexBytes("c0 08 ff"), "an attribute overruns"},
}

func TestMalformedAttributeWithdrawsTheRoutes(t *testing.T) {
	const withdrawn = "withdraw 11.0.0.0/8\nwithdraw 10.0.0.0/8\nwithdraw ipv6-unicast 2001:db8::/32\nfault: peer 192.0.2.9: "
	p := ingest.NewBMPParser(ingest.AddPathAuto)
	for _, tc := range malformedAttributes {
		if got := parseBMP(p, bmpPeer{}.monitor(tc.update())); !strings.HasPrefix(got, withdrawn+tc.fault) {
			t.Errorf("%s: got\n%s", tc.fault, got)
		}
	}
}

func TestMalformedUpdates(t *testing.T) {
	const fault, announced = "\nfault: peer 192.0.2.9: ", "announce 10.0.0.0/8"
	var pre bmpPeer // its Peer Up makes it external
	post, loc := bmpPeer{flags: 0x40}, bmpPeer{kind: 3}
	with := func(attributes ...[]byte) []byte {
		return withOrigin("", "08 0a", append(attributes, viaPath, viaHop)...)
	}
	empty, preferred := bgpAttribute(0xc0, 8, ""), bgpAttribute(0x40, 5, "000000c8")
	for _, tc := range []struct {
		name   string
		peer   bmpPeer
		update []byte
		want   string
	}{
		{"no ORIGIN", pre, bgpUpdate("", "08 0a", viaPath, viaHop), "withdraw 10.0.0.0/8" + fault + "ORIGIN is missing"},
		{"no AS_PATH", pre, withOrigin("", "08 0a", viaHop), "withdraw 10.0.0.0/8" + fault + "AS_PATH is missing"},
		{"no NEXT_HOP", post, withOrigin("", "08 0a", viaPath), "withdraw adj-in-post 10.0.0.0/8" + fault + "NEXT_HOP is missing"},
		{"a byte after the last attribute", pre, bgpUpdate("", "08 0a", viaPath, []byte{0x40}),
			"withdraw 10.0.0.0/8" + fault + "an attribute overruns the path attributes"},
		{"a multiprotocol next hop of no known length", pre, withOrigin("", "", viaPath, mpReach("0002 01 03 000000 00 20 20010db8")),
			"withdraw ipv6-unicast 2001:db8::/32" + fault + "a next hop of 3 bytes"},
		{"a VPN route with a path identifier", pre, withOrigin("", "", viaPath, empty, mpReach("0001 80"+vpnHop+"00000007 60 000641"+rd65000+"0a")),
			"withdraw ipv4-vpn 10.0.0.0/8 rd 65000:1 id 7" + fault + "COMMUNITIES has 0 bytes"},
		{"a fault makes no End-of-RIB", pre, bgpUpdate("", "", mpUnreach("0002 01"), empty), "error: peer 192.0.2.9: COMMUNITIES has 0 bytes"},
		{"MP_REACH_NLRI twice", pre, with(mpReach(evpnHop), mpReach(evpnHop)), "error: peer 192.0.2.9: MP_REACH_NLRI comes twice"},

		{"a bad ATOMIC_AGGREGATE", pre, with(bgpAttribute(0x40, 6, "00")), announced},
		{"a bad AGGREGATOR", pre, with(bgpAttribute(0xc0, 7, "00")), announced},
		{"a bad AS4_PATH", bmpPeer{flags: 0x20}, with(asPath("02 02 fbf5 fbf6"), bgpAttribute(0xc0, 17, "02 05 00")), announced},
		{"a bad second copy", pre, with(viaHop, bgpAttribute(0x40, 3, "")), announced},
		{"a bad NEXT_HOP that no route uses", pre, withOrigin("", "", viaPath, bgpAttribute(0x40, 3, ""), mpReach("0001 01 04 c0000209 00 08 0a")), announced},
		{"the partial bit", pre, with(bgpAttribute(0xe0, 35, "00000001")), announced},
		{"a repeated large community", pre, with(bgpAttribute(0xc0, 32, strings.Repeat("00000001", 6))), announced + " [] [1:1:1]"},
		{"internal attributes from an external peer", pre, with(bgpAttribute(0x40, 5, "00"), bgpAttribute(0x80, 9, ""), bgpAttribute(0x80, 10, "")), announced},
		{"LOCAL_PREF from an external peer", pre, with(preferred), announced},
		{"LOCAL_PREF from another member AS", pre, with(preferred, asPath("03 01 0000fbf5")), announced + " path []/0 within [64501] origin 2 med 0 pref 200"},
		{"BIRD's NEXT_HOP with no flags", post, with(bgpAttribute(0, 3, "c0000209")), "announce adj-in-post 10.0.0.0/8"},
		{"a Loc-RIB has what it reports", loc, bgpUpdate("", "08 0a", empty, bgpAttribute(0x80, 9, "")), "announce loc 10.0.0.0/8 path []/0"},
		{"a Loc-RIB's route that cannot be read", loc, with(bgpAttribute(0xc0, 8, "00")), "withdraw loc 10.0.0.0/8\nfault: Loc-RIB 0:0: COMMUNITIES has 1 bytes"},
	} {
		if got := parseBMP(ingest.NewBMPParser(ingest.AddPathAuto), tc.peer.up("", ""), tc.peer.monitor(tc.update)); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", tc.name, got, tc.want)
		}
	}
}

func TestMalformedSecondUpdateWithdrawsOnlyItsOwnRoutes(t *testing.T) {
	message := bmpPeer{}.monitor(slices.Concat(announcing("08 0b"), bgpUpdate("", "08 0a"), announcing("08 0c")))
	want := "announce 11.0.0.0/8\nwithdraw 10.0.0.0/8\nannounce 12.0.0.0/8\nfault: peer 192.0.2.9: ORIGIN is missing"
	if got := parseBMP(ingest.NewBMPParser(ingest.AddPathAuto), message); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
