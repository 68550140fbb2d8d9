package query

import (
	"net/netip"
	"testing"

	"github.com/weirflow/weir/internal/whatif"
)

func TestUnknownLinkIsLabelledByWhatIsKnown(t *testing.T) {
	for _, tc := range []struct {
		as        uint32
		hop, want string
	}{
		{64500, "10.0.0.1", "edge1 to AS64500 10.0.0.1"},
		{64500, "::", "edge1 to AS64500"},
		{0, "10.0.0.1", "edge1 to 10.0.0.1"},
		{0, "0.0.0.0", "edge1 to an unknown next hop"},
	} {
		target := whatif.Target{Outcome: whatif.UnknownLink, Exporter: &whatif.Exporter{Name: "edge1"}, NextHop: netip.MustParseAddr(tc.hop), NeighbourAS: tc.as}
		if got := place(&whatif.Network{Targets: []whatif.Target{target}}, 0).Label; got != tc.want {
			t.Errorf("got %q, want %q", got, tc.want)
		}
	}
}

func TestUnnamedLinkIsLabelledByItsIfIndex(t *testing.T) {
	link := whatif.Link{Exporter: &whatif.Exporter{Name: "edge1"}, Labels: whatif.Labels{"out_if": "3"}}
	if got, want := link.Label(), portText("edge1", "", 3); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
