package mitigate

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/pipelines/internal/config"
)

var errSuggestOnly = errors.New("detect.mitigation.mode is suggest, so Weir announces nothing; set it to approve or automatic, with peers and collect.allow")

// guard refuses a rule that must never be announced, whoever asks for it.
func (m *Machine) guard(r *mitigation.Rule) error {
	if !m.protects(r.Target.Prefix) {
		return fmt.Errorf("%v is not within the protected networks; see detect.networks", r.Target)
	}
	return m.guardBySettings(r)
}

// guardBySettings is the part of guard that depends on the config alone.
func (m *Machine) guardBySettings(r *mitigation.Rule) error {
	shortest, key := m.config.ShortestIPv4, "shortest_ipv4"
	if r.Target.Addr().Is6() {
		shortest, key = m.config.ShortestIPv6, "shortest_ipv6"
	}
	if r.Target.Bits() < shortest {
		return fmt.Errorf("%v is wider than /%d, the limit of detect.mitigation.%s", r.Target, shortest, key)
	}
	if r.Method == mitigation.Blackhole && (r.Outbound || !r.Matches[0].Total()) {
		return errors.New("a blackhole drops all traffic to an address; to drop only some, or traffic from it, use FlowSpec")
	}
	for _, match := range r.Matches {
		for _, p := range []netip.Prefix{match.Destination, match.Source} {
			if err := m.guardNeverBlock(p); err != nil {
				return err
			}
		}
		if err := match.Check(); err != nil {
			return err
		}
	}
	return nil
}

// guardNeverBlock refuses a prefix that overlaps what is never to be blocked.
func (m *Machine) guardNeverBlock(p netip.Prefix) error {
	for _, never := range m.config.NeverBlock {
		if never.Overlaps(p) {
			return fmt.Errorf("%v overlaps %v, which is in detect.mitigation.never_block", attack.Target{Prefix: p}, attack.Target(never))
		}
	}
	for _, peer := range m.config.Peers {
		if p.Contains(peer.Address.Addr().WithZone("")) {
			return fmt.Errorf("%v holds %v, one of detect.mitigation.peers", attack.Target{Prefix: p}, peer.Address.Addr())
		}
	}
	return nil
}

// admit refuses a rule that cannot be put in force now.
func (m *Machine) admit(r *mitigation.Rule) error {
	if m.config.Mode == config.ModeSuggest {
		return errSuggestOnly
	}
	if err := m.guard(r); err != nil {
		return err
	}
	routes := 0
	for _, other := range m.Active() {
		if other.ID != r.ID {
			routes += len(other.Matches)
		}
	}
	if routes+len(r.Matches) > m.config.MaxRules {
		return fmt.Errorf("%d routes are in force, and detect.mitigation.max_rules is %d; unblock one first", routes, m.config.MaxRules)
	}
	return nil
}
