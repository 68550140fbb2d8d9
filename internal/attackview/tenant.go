package attackview

import (
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/query/filter"
)

// ForTenant returns a tenant's own attacks, with the rules made for them. It has no log or alerts, and
// nothing that names another customer or an operator, or is measured from another customer's traffic.
func (s *State) ForTenant(name string, scope filter.Filter) *State {
	own, byID := &State{Mode: s.Mode}, map[string]*attack.Attack{}
	holds := scope.Holds()
	for _, a := range s.Attacks {
		if a.Customer != "" && strings.EqualFold(a.Customer, name) || inScope(a, holds) {
			own.Attacks, byID[a.ID] = append(own.Attacks, redact(*a)), a
		}
	}
	for _, r := range s.Rules {
		// An unblock can tie a rule for a wider prefix to an attack.
		if a := byID[r.Attack]; a != nil && slices.ContainsFunc(a.Targets(), r.Target.Within) {
			r.By, r.Reason, r.Peers, r.NormalShare = "", "", nil, nil
			own.Rules = append(own.Rules, r)
		}
	}
	return own
}

// redact returns an attack as a tenant may see it.
func redact(a attack.Attack) *attack.Attack {
	a.Links, a.SourceASes = nil, slices.Clone(a.SourceASes)
	a.Normal = nil                   // for a quiet target, it is its neighbours' traffic
	if a.Scope != attack.ScopeHost { // it may be a multiple of the usual traffic of a wider prefix
		a.ThresholdBPS, a.ThresholdPPS = 0, 0
	}
	for i, source := range a.SourceASes {
		if private := source.AS >= 64512 && source.AS < 65552 || source.AS >= 4_200_000_000; private {
			a.SourceASes[i].Name = ""
		}
	}
	return &a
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
	return !slices.ContainsFunc(a.Targets(), func(t attack.Target) bool {
		texts[end+"_addr"] = t.String()
		return !holds(func(column string) (string, bool) { text, known := texts[column]; return text, known })
	})
}
