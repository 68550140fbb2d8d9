package schemas

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
)

func TestFlowColumnsRefuses(t *testing.T) {
	for want, tc := range map[string]struct {
		custom   []CustomColumn
		disabled []string
	}{
		"lower-case":     {custom: []CustomColumn{{Name: "a`b", Kind: CustomText}}},
		"taken":          {custom: []CustomColumn{{Name: "dst_prefix_len", Kind: CustomText}}},
		"not number":     {custom: []CustomColumn{{Name: "app", Kind: "float"}}},
		"no such column": {disabled: []string{"colour"}},
		"depend on it":   {disabled: []string{"Bytes"}},
	} {
		if _, err := FlowColumns(tc.custom, tc.disabled); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestCustomColumnReplacesANewerBuiltInOfItsName(t *testing.T) {
	custom := CustomColumn{Name: "fragment", Field: 88, Kind: CustomNumber}
	columns, err := FlowColumns([]CustomColumn{custom}, nil)
	if err != nil {
		t.Fatal(err)
	}
	line := string(columns.AppendJSON(nil, &Flow{Fragment: LaterFragment, Custom: []CustomValue{{Number: 185}}}))
	if !strings.Contains(line, `"fragment":185`) || strings.Contains(line, "later") {
		t.Errorf("got %s", line)
	}
	if _, err := FlowColumns([]CustomColumn{custom, custom}, nil); err == nil {
		t.Error("two custom columns have one name")
	}
}

func TestFlowJSON(t *testing.T) {
	columns, _ := FlowColumns(nil, []string{"ttl"})
	line := string(columns.AppendJSON([]byte("> "), &Flow{
		Time: 1_500_000_000, Type: IPFIX, Bytes: 1 << 63, TTL: 9, SrcAddr: netip.MustParseAddr("::ffff:192.0.2.1"), SrcMAC: 0x5e005301,
		DstPrefix: netip.MustParsePrefix("0.0.0.0/0"), InInterface: &Interface{Description: "a\"\n\xff"},
		Fragment: FirstFragment, SrcAttributes: &Attributes{Communities: []Community{7}, LargeCommunities: []LargeCommunity{{4, 5, 6}}},
		DstAttributes: &Attributes{ASPath: []uint32{174, 1}, Communities: []Community{65000<<16 | 1}, LargeCommunities: []LargeCommunity{{1, 2, 3}}},
	}))[2:]
	if !json.Valid([]byte(line)) || strings.Contains(line, "ttl") || strings.Contains(line, "dst_addr") {
		t.Errorf("got %s", line)
	}
	for _, want := range []string{
		`{"time":"1970-01-01T00:00:01.5Z",`, `"flow_type":"ipfix"`, `"bytes":9223372036854775808`, `"src_addr":"192.0.2.1"`,
		`"src_mac":"00:00:5e:00:53:01"`, `"dst_prefix":"0.0.0.0/0"`, `"dst_as_path":[174,1]`, `"dst_communities":["65000:1"]`,
		`"dst_large_communities":["1:2:3"]`, `"in_if_description":"a\"\n\ufffd"`, `"route_source":"none"`,
		`"fragment":"first"`, `"src_communities":["0:7"]`, `"src_large_communities":["4:5:6"]`,
	} {
		if !strings.Contains(line, want) {
			t.Errorf("no %s in %s", want, line)
		}
	}
}

func TestRouteJSON(t *testing.T) {
	u := RouteUpdate{
		Action: Withdraw, Peer: Peer{AS: 174}, RIB: LocRIB, Family: IPv4VPN,
		Routes: []NLRI{{Prefix: netip.MustParsePrefix("10.0.0.0/8"), RD: 65000<<32 | 1}, {Prefix: netip.MustParsePrefix("10.0.0.0/9"), PathID: 2}},
	}
	const common = `{"router":"192.0.2.1","action":"withdraw","peer_as":174,"rib":"loc","family":"ipv4-vpn",`
	want := common + `"rd":"65000:1","prefix":"10.0.0.0/8","path_id":0}` + "\n" + common + `"prefix":"10.0.0.0/9","path_id":2}` + "\n"
	if got := string(u.AppendJSONLines(nil, RouterID{Addr: netip.MustParseAddr("192.0.2.1")})); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
