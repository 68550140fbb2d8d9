package demo

import (
	"slices"
	"testing"

	"github.com/weirflow/weir/pipelines/internal/config"
)

func TestIsolateKeepsSimulatedFlowsFromOtherCollectors(t *testing.T) {
	sets := []string{"collect.forward=192.0.2.9:2055", "collect.bgp_listen=:179", "collect.bgp_peers=[{subnet: 192.0.2.1}]"}
	own, err := config.Source{Sets: sets}.Load()
	if err != nil {
		t.Fatal(err)
	}
	c, err := config.Source{Sets: slices.Concat(sets, Isolate(own, t.TempDir()))}.Load()
	if err != nil {
		t.Fatal(err)
	}
	if len(c.Collect.Forward) > 0 || c.Collect.BGPListen != "" {
		t.Errorf("the demo forwards to %q, and listens for BGP on %q", c.Collect.Forward, c.Collect.BGPListen)
	}
}
