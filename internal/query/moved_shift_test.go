package query

import (
	"fmt"
	"strings"
	"testing"
)

func TestJudge(t *testing.T) {
	// A way is: exporter, exit, the earlier rate and the later. Each rests on very many flows.
	for _, tc := range []struct{ name, ways, want string }{
		{"another exit", "r1 a 100 0; r1 b 0 100", "100 from a to b"},
		{"another exit, with less traffic", "r1 a 100 0; r1 b 0 30", "30 from a to b"},
		{"another router", "r1 a 100 0; r2 b 100 200", "100 from a to b"},
		{"half, to another router", "r1 a 100 50; r2 b 100 150", "50 from a to b"},
		{"half, while all triples", "r1 a 100 150; r1 b 0 150", "50 from a to b, given a cause"},
		{"a move beside growth", "r1 a 50 0; r1 b 0 50; r2 c 100 900", "50 from a to b"},
		{"all grows", "r1 a 100 300; r2 b 50 150", "none"},
		{"one router grows", "r1 a 100 100; r2 b 100 900", "none"},
		{"one router shrinks", "r1 a 100 10; r2 b 100 100", "none"},
		{"one router stops", "r1 a 100 0; r2 b 100 101", "none"},
		{"a router starts", "r1 a 100 100; r2 b 0 100", "none"},
		{"one prefix of an AS grows", "r1 a 100 100; r1 b 100 900", "none"},
		{"one dips while the other soars", "r1 a 100 80; r2 b 100 900", "20 from a to b, given a cause"},
	} {
		var ways []wayTraffic
		for line := range strings.SplitSeq(tc.ways, ";") {
			var w wayTraffic
			if _, err := fmt.Sscan(line, &w.Address, &w.exit, &w.was, &w.now); err != nil {
				t.Fatal(err)
			}
			w.Interface = w.exit
			ways = append(ways, w)
		}
		got := "none"
		if m, found := judge(ways); found {
			got = fmt.Sprintf("%.0f from %s to %s%s", m.Moved, m.Old.Interface, m.New.Interface, map[bool]string{false: ", given a cause"}[m.evident])
		}
		if got != tc.want {
			t.Errorf("%s: %s, want %s", tc.name, got, tc.want)
		}
	}
}
