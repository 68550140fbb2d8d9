package filter

import "testing"

func TestHolds(t *testing.T) {
	link := map[string]string{"exporter": "192.0.2.1", "out_if": "10", "out_if_name": "et-0/0/1", "next_hop": ""}
	for text, want := range map[string]bool{
		"exporter in 192.0.2.0/24 and out_if in (9, 010)": true,
		"exporter = 192.0.2.2":                            false,
		"out_if > 9 and out_if <= 10":                     true,
		"out_if_name like 'ET-*'":                         true,
		"out_if_name != et-0/0/1":                         false,
		"next_hop = ''":                                   true,
		"out_if = 10 and dst_peer_as = 1":                 false,
		"out_if = 10 or dst_peer_as = 1":                  true,
		"not dst_peer_as = 1":                             false,
		"not (out_if = 9 and dst_peer_as = 1)":            true,
	} {
		f, err := Parse(text, columns)
		if err != nil {
			t.Fatal(err)
		}
		if got := f.Holds()(func(column string) (string, bool) { v, known := link[column]; return v, known }); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}
