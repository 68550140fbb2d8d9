package tracker

import (
	"bytes"
	"os"
	"slices"
	"testing"

	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/schemas"
)

func TestConfiguredVRFImportsItsTargets(t *testing.T) {
	env := rt.NewEnv(t, `rib.vrfs=[{name: spoke, rd: "64496:1", import_targets: ["192.0.2.9:7"]}]`)
	tracker, c := newTracker(env, nil), rt.Session{Router: rt.Edge}
	tracker.applyAll(c.Open(rt.At(0)), c.Send(rt.At(1),
		rt.AnnounceVPN("10.0.0.0/8", 1, 64496<<32|2, 1<<48|0xc0000209<<16|7), rt.AnnounceVPN("10.0.0.0/24", 2, 64496<<32|3, 8)))
	flows := rt.FlowTo("10.0.0.1", rt.At(2))
	flows[0].InVRFName = "spoke"
	if tracker.RIB().NewReader().Enrich(flows); flows[0].DstAS != 1 {
		t.Errorf("the flow is in AS %d", flows[0].DstAS)
	}
}

func TestLoadOfVPNRoutesWithoutTargetsAsksForThemAgain(t *testing.T) {
	routes, err := os.ReadFile("../../../../enrich/rib/testdata/format1.wrib")
	rt.Must(t, err)
	const head = `{"site":"default","address":"192.0.2.1","session":{"id":"1","phase":"up"},"parser":{"version":1}}` + "\n"
	tracker, c := newTracker(rt.NewEnv(t), nil), rt.Session{Router: rt.Edge}
	r, err := tracker.Load(slices.Concat([]byte(head), routes))
	rt.Must(t, err)
	if !r.Incomplete {
		t.Error("the router counts as complete")
	}

	tracker.applyAll(c.Open(schemas.Timestamp(5e9))) // the old routes are still there, as stale ones
	var saved bytes.Buffer
	rt.Must(t, r.Save(&saved))
	if r, err = newTracker(rt.NewEnv(t), nil).Load(saved.Bytes()); err != nil || r.Incomplete {
		t.Errorf("the new session would be closed as well, or %v", err)
	}
}
