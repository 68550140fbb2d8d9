package attackview

import (
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/query/filter"
)

// ForTenant returns a tenant's own attacks, with the rules made for them. It has no log or alerts, and
// nothing that can name another customer or an operator: no entry link, private AS's name, router or user.
func (s *State) ForTenant(name string, scope filter.Filter) *State {
	own, ids := &State{Mode: s.Mode}, map[string]bool{}
	holds := scope.Holds()
	for _, a := range s.Attacks {
		if a.Customer != "" && strings.EqualFold(a.Customer, name) || inScope(a, holds) {
			shown := *a
			shown.Links, shown.SourceASes = nil, slices.Clone(a.SourceASes)
			shown.Normal = nil // for a quiet target, it is its neighbours' traffic
			for i, source := range shown.SourceASes {
				if private := source.AS >= 64512 && source.AS < 65552 || source.AS >= 4_200_000_000; private {
					shown.SourceASes[i].Name = ""
				}
			}
			own.Attacks, ids[a.ID] = append(own.Attacks, &shown), true
		}
	}
	for _, r := range s.Rules {
		if ids[r.Attack] {
			r.By, r.Reason, r.Peers = "", "", nil
			own.Rules = append(own.Rules, r)
		}
	}
	return own
}

// inScope reports whether a filter selects all of the target's traffic. A
// customer's ports are taken to have its name as their provider.
func inScope(a *attack.Attack, holds func(filter.Values) bool) bool {
	end, link := "dst", "out"
	if a.Direction == attack.Outbound {
		end, link = "src", "in"
	}
	texts := map[string]string{}
	if a.Customer != "" {
		texts[end+"_net_tenant"], texts[link+"_if_provider"] = a.Customer, a.Customer
	}
	if a.Network != "" && a.Scope != attack.ScopeCustomer {
		texts[end+"_net_name"] = a.Network
	}
	return !slices.ContainsFunc(append([]attack.Target{a.Target}, a.Prefixes...), func(t attack.Target) bool {
		texts[end+"_addr"] = t.String()
		return !holds(func(column string) (string, bool) { text, known := texts[column]; return text, known })
	})
}
