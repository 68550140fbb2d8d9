package lookingglass

import (
	"context"
	"fmt"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

// VRPs reads the history of the RPKI.
type VRPs func(context.Context) (*rpki.Table, error)

// unconfiguredTimeout is how long an answer waits for Kafka where the settings name no RPKI source.
const unconfiguredTimeout = 2 * time.Second

// loadVRPs reads the VRPs of the snapshot's time. If they are expected but missing, it returns
// a note and not an error, since the routes are useful without them.
func (s *snapshot) loadVRPs(ctx context.Context, c *config.RPKI, read VRPs) (notes []string) {
	if read == nil {
		return nil
	}
	if !c.Enabled() {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, unconfiguredTimeout)
		defer cancel()
	}
	table, err := read(ctx)
	if s.vrpsAt = s.at; err == nil && s.imported {
		s.vrpsAt = table.ForImport(s.at)
	}
	switch {
	case err == nil && table.InForce(s.vrpsAt) != 0:
		s.vrps = table
	case err == nil && (c.Enabled() || table.Start() != 0):
		return []string{"No RPKI data is known for that time."}
	case c.Enabled():
		return []string{fmt.Sprintf("The RPKI states are unknown: %v.", err)}
	}
	return nil
}

func (s *snapshot) ownState(c rib.Candidate) schemas.RPKIState {
	return s.vrps.RouteState(c.Route.Prefix, c.OriginAS, c.Attributes.EndsInSet, s.vrpsAt)
}

// validate gives a route the state that a flow would have if it took it, among the routes of one lookup.
func (s *snapshot) validate(route *routeview.Candidate, c rib.Candidate, among []rib.Candidate) {
	if route.VRPs = []string{}; s.vrps == nil {
		return
	}
	state := s.ownState(c)
	for _, other := range among {
		if state == schemas.RPKIInvalid && other.Usable && s.ownState(other) != schemas.RPKIInvalid {
			state = schemas.RPKIInvalidCovered
		}
	}
	route.RPKI, route.VRPs = state.String(), texts(s.vrps.Covering(c.Route.Prefix, s.vrpsAt))
}
