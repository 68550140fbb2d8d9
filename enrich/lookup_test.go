package enrich

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/weirflow/weir/schemas"
)

func lookingUp(t *testing.T, first int, rows []LookupRow, names ...string) *Enricher {
	t.Helper()
	all, _ := schemas.FlowColumns([]schemas.CustomColumn{{Name: "client", Kind: schemas.CustomAddress}}, nil)
	var keys schemas.Columns
	for _, name := range names {
		keys = append(keys, *all.Find(name))
	}
	l, err := NewLookup(keys, first, rows)
	if err != nil {
		t.Fatal(err)
	}
	return enricherOf(&Knowledge{Lookups: []*Lookup{l}, IPv4Bits: 8, ASOrder: []schemas.RouteSource{schemas.RouteFlow}})
}

func TestLookupMatchesASlowSearch(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	someAddr := func() netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(rng.IntN(32))}) }
	type entry struct {
		src, dst netip.Prefix
		port     int // -1 is any
	}
	var entries []entry
	var rows []LookupRow
	for range 60 {
		e := entry{netip.PrefixFrom(someAddr(), 28+rng.IntN(5)).Masked(), netip.PrefixFrom(someAddr(), 28+rng.IntN(5)).Masked(), rng.IntN(4) - 1}
		port := fmt.Sprint(e.port)
		if e.port < 0 {
			port = AnyValue
		}
		entries, rows = append(entries, e), append(rows, LookupRow{Keys: []string{e.src.String(), port, e.dst.String()}, Values: []string{fmt.Sprint(e)}})
	}
	e, found := lookingUp(t, 0, rows, "src_addr", "dst_port", "dst_addr"), 0
	for range 2000 {
		f, want := schemas.Flow{SrcAddr: someAddr(), DstAddr: someAddr(), DstPort: uint16(rng.IntN(4))}, ""
		var best []int
		for _, e := range entries {
			rank := []int{e.src.Bits(), e.port, e.dst.Bits()}
			if e.src.Contains(f.SrcAddr) && e.dst.Contains(f.DstAddr) && (e.port < 0 || e.port == int(f.DstPort)) && slices.Compare(rank, best) > 0 {
				best, want = rank, fmt.Sprint(e)
			}
		}
		if best != nil {
			found++
		}
		if got := string(run(e, f).Custom[0].Bytes); got != want {
			t.Fatalf("%v to %v:%d gets %q, want %q", f.SrcAddr, f.DstAddr, f.DstPort, got, want)
		}
	}
	if found < 500 {
		t.Errorf("only %d flows had a row", found)
	}
}

func TestLookupTakesEveryKindOfColumn(t *testing.T) {
	f := schemas.Flow{
		Site: "Zürich", Exporter: addr("2001:db8::1"), Proto: 17, DstAS: 64500, Bytes: 7, SrcMAC: 0x5e005301, Direction: schemas.Egress, Reverse: true,
		DstPrefix: prefix("10.0.0.0/16"), Custom: []schemas.CustomValue{{Bytes: []byte{192, 0, 2, 7}}},
		DstAttributes: &schemas.Attributes{
			ASPath: []uint32{174, 3356, 64500}, Communities: []schemas.Community{65000<<16 | 1, 65000<<16 | 2}, LargeCommunities: []schemas.LargeCommunity{{Global: 1, Local1: 2, Local2: 3}},
		},
	}
	for column, keys := range map[string][2]string{ // the one that wins, and another
		"site": {"ZÜRICH", "zurich"}, "exporter": {"2001:db8::/32", "0.0.0.0/0"}, "proto": {"17", "6"}, "dst_as": {"64500", "*"}, "bytes": {"7", "8"},
		"src_mac": {"00:00:5e:00:53:01", "00:00:5e:00:53:02"}, "direction": {"egress", "ingress"}, "reverse": {"true", "false"},
		"dst_prefix": {"10.0.0.0/8", "10.0.0.0/24"}, "dst_as_path": {"3356", "64500"}, "dst_communities": {"65000:2", "65000:3"},
		"dst_large_communities": {"1:2:3", "1:2:4"}, "client": {"192.0.2.7", "192.0.2.0/24"}, "src_addr": {"*", "0.0.0.0/0"},
	} {
		e := lookingUp(t, 1, []LookupRow{{Keys: keys[1:], Values: []string{"wrong"}}, {Keys: keys[:1], Values: []string{"right"}}}, column)
		if got := run(e, f).Custom; string(got[1].Bytes) != "right" || len(got[0].Bytes) != 4 {
			t.Errorf("by %s, the flow gets %v", column, got)
		}
		flows := make([]schemas.Flow, 1)
		if n := testing.AllocsPerRun(5, func() { flows[0] = f; e.Before(flows); e.After(flows) }); n > 0 {
			t.Errorf("by %s, a flow takes %v allocations", column, n)
		}
	}
}
