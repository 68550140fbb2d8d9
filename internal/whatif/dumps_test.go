package whatif

import "testing"

func TestFailWithMRTFiles(t *testing.T) {
	const first = "route M 20.1.0.0/16 1 10; flow A1 1 10 20.1.1.1 60; flow A2 2 20 30.2.0.1 40;"
	const own, idle = first + "route M 30.2.0.0/16 2 20;", "link A3 description=AS30; route M 20.1.0.0/16 3 30,9;"
	for _, tc := range []struct{ name, network, want string }{
		{"no route left", own, "A2=40 unreachable=60"},
		{"another peer", own + "route M 20.1.0.0/16 2 20,9", "A2=100 (pre_policy 60)"},
		{"an idle backup", own + idle + "route M 20.1.0.0/16 2 20,9,9", "A2=40 A3=60 (pre_policy 60)"},
		{"an idle next hop of a busy peer", own + "route M 20.1.0.0/16 7 20,9 peer=2 id=2; route M 30.4.0.0/16 4 40; flow B1 4 40 30.4.0.1 1", "A2=100 B1=1 (pre_policy 60)"},
		{"a stranger's table with one of our peers", first + idle, "A2=40 unknown=60 (best_only 60)"},
		{"an idle peer of either of two routers", own + idle + "route M 30.4.0.0/16 4 40; flow B1 4 40 30.4.0.1 1", "A2=40 B1=1 unknown=60 (best_only 60)"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := build(tc.network)
			wantLoads(t, New(f.Traffic, &f.routes, MultipathAssumed), where("out_if_name=A1"), tc.want)
		})
	}
}
