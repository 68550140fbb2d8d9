package query

import (
	"fmt"
	"strings"
	"testing"
)

func TestCause(t *testing.T) {
	// The periods start at second 10, and traffic is on the new way by second 50.
	const prefix = "192.0.2.0/24"
	move := Move{Old: Way{Prefix: prefix, ASPath: []uint32{1, 9}}, New: Way{Prefix: prefix, ASPath: []uint32{2, 9}}, seen: unix(50)}
	// A change is: second, action, peer's AS, and the first AS of the path.
	for _, tc := range []struct{ name, history, want string }{
		{"the old route is withdrawn", "1 announce 1 1; 2 announce 2 2; 40 withdraw 1 0; 45 announce 3 3", "40"},
		{"a better route appears", "1 announce 1 1; 40 announce 2 2", "40"},
		{"the old path is replaced", "1 announce 1 1; 2 announce 2 2; 40 announce 1 7", "40"},
		{"an internal session goes down", "1 announce 64500 1; 2 announce 2 2; 40 peer_down 64500 0", "40"},
		{"a repeat does not hide the cause", "1 announce 1 1; 2 announce 2 2; 40 withdraw 1 0; 45 announce 2 2", "40"},
		{"only an attribute changes", "1 announce 1 1; 2 announce 2 2; 40 announce 2 2", "40"},
		{"the last flap before the move", "1 announce 1 1; 20 withdraw 1 0; 21 announce 1 1; 40 withdraw 1 0; 60 announce 2 2", "40"},
		{"the announcement has expired", "40 withdraw 1 0", "40"},
		{"another peer's troubles", "1 announce 1 1; 3 announce 3 3; 40 peer_down 3 0", "none"},
		{"BMP reconnects", "1 announce 1 1; 2 announce 2 2; 40 peer_up 2 0; 41 announce 2 2", "none"},
		{"a change before the periods", "1 announce 1 1; 5 withdraw 1 0", "none"},
	} {
		var history []Change
		for line := range strings.SplitSeq(tc.history, ";") {
			c := Change{Prefix: prefix, ASPath: []uint32{0, 9}}
			var second int64
			if _, err := fmt.Sscan(line, &second, &c.Action, &c.PeerAS, &c.ASPath[0]); err != nil {
				t.Fatal(err)
			}
			if c.Time, c.session = unix(second), fmt.Sprint(c.PeerAS); strings.HasPrefix(c.Action, "peer") {
				c.Prefix = ""
			}
			c.route = c.Prefix
			history = append(history, c)
		}
		got := "none"
		if c := cause(move, history, unix(10)); c != nil {
			got = fmt.Sprint(c.Time.Unix())
		}
		if got != tc.want {
			t.Errorf("%s: the cause is at %s, want %s", tc.name, got, tc.want)
		}
	}
}
