package query

import (
	"fmt"
	"strings"
	"testing"
)

func TestCause(t *testing.T) {
	// The periods start at seconds 10 and 30, and traffic is on the new way by second 50.
	const prefix = "192.0.2.0/24"
	way := func(first uint32) Way { return Way{Address: "own", Prefix: prefix, ASPath: []uint32{first, 9}} }
	move := Move{Old: way(1), New: way(2), seen: unix(50)}
	// A change is: second, action, peer's AS, the first AS of the path, and then a local preference or another router.
	for _, tc := range []struct{ name, history, want string }{
		{"the old route is withdrawn", "1 announce 1 1; 2 announce 2 2; 40 withdraw 1 0; 45 announce 3 3", "40"},
		{"a better route appears", "1 announce 1 1; 40 announce 2 2", "40"},
		{"the old path is replaced", "1 announce 1 1; 2 announce 2 2; 40 announce 1 7", "40"},
		{"an internal session goes down", "1 announce 64500 1; 2 announce 2 2; 40 peer_down 64500 0", "40"},
		{"a repeat does not hide the cause", "1 announce 1 1; 2 announce 2 2; 40 withdraw 1 0; 45 announce 2 2", "40"},
		{"only an attribute changes", "1 announce 1 1; 2 announce 2 2; 40 announce 2 2 200", "40"},
		{"a repeat changes nothing", "1 announce 1 1; 2 announce 2 2; 40 announce 2 2", "none"},
		{"the last flap before the move", "1 announce 1 1; 32 withdraw 1 0; 33 announce 1 1; 40 withdraw 1 0; 60 announce 2 2", "40"},
		{"flaps that ended in the earlier period", "1 announce 1 1; 20 withdraw 1 0; 21 announce 1 1; 22 announce 2 2; 23 announce 2 2; 24 withdraw 2 0", "none"},
		{"the announcement has expired", "40 withdraw 1 0", "40"},
		{"another peer's troubles", "1 announce 1 1; 3 announce 3 3; 40 peer_down 3 0", "none"},
		{"another router's flap", "1 announce 1 1; 2 announce 1 1 far; 40 withdraw 1 0 far; 41 announce 2 2 far", "none"},
		{"another router's later flap", "1 announce 1 1; 2 announce 1 1 far; 35 withdraw 1 0; 40 withdraw 1 0 far", "35"},
		{"BMP reconnects", "1 announce 1 1; 2 announce 2 2; 40 peer_up 2 0; 41 announce 2 2", "none"},
		{"a change before the periods", "1 announce 1 1; 5 withdraw 1 0", "none"},
	} {
		h := &history{routers: map[routerID]*router{}, own: map[[3]string][]routerID{}}
		for line := range strings.SplitSeq(tc.history, ";") {
			c := &Change{Prefix: prefix, ASPath: []uint32{0, 9}, attributes: []string{""}}
			var second int64
			if n, err := fmt.Sscan(line, &second, &c.Action, &c.PeerAS, &c.ASPath[0], &c.attributes[0]); n < 4 {
				t.Fatal(err)
			}
			c.Time, c.session.addr, c.session.peer = unix(second), "own", fmt.Sprint(c.PeerAS)
			if c.attributes[0] == "far" {
				c.session.addr = "far"
			}
			if strings.HasPrefix(c.Action, "peer") {
				c.Prefix = ""
			}
			c.route = c.Prefix
			h.changes = append(h.changes, c)
		}
		h.link()
		got := "none"
		if c := h.cause(move, unix(10), unix(30)); c != nil {
			got = fmt.Sprint(c.Time.Unix())
		}
		if got != tc.want {
			t.Errorf("%s: the cause is at %s, want %s", tc.name, got, tc.want)
		}
	}
}
