package whatif

import (
	"cmp"
	"iter"
	"slices"
)

// Kind is a kind of thing that fails.
type Kind string

// The kinds of single failure.
const (
	LinkFailure     Kind = "link"
	RouterFailure   Kind = "router"
	ProviderFailure Kind = "provider"
)

// Single is the failure of one thing.
type Single struct {
	Kind   Kind
	Name   string
	Labels Labels // what is down has all of these
}

// Singles yields each single failure of some kinds with its result, links first.
// A failure visits only the traffic that it displaces, so all failures of one
// kind together pass over the destinations once.
func (n *Network) Singles(kinds []Kind) iter.Seq2[Single, *Result] {
	return func(yield func(Single, *Result) bool) {
		for _, single := range n.singles(kinds) {
			down := func(f Facts) bool {
				for column, want := range single.Labels {
					if value, known := f(column); !known || value != want {
						return false
					}
				}
				return true
			}
			if !yield(single, n.fail(Failure{Down: down}, nil, false)) {
				return
			}
		}
	}
}

func (n *Network) singles(kinds []Kind) []Single {
	var links, routers, providers []Single
	for i, l := range n.Links {
		if n.links[i].before.Bits == 0 || l.Index == 0 {
			continue
		}
		e := l.Exporter
		name := cmp.Or(e.Name, e.Addr.String())
		links = append(links, Single{LinkFailure, name + " " + cmp.Or(l.Name, l.Labels["out_if"]),
			Labels{"site": e.Site, "exporter": e.Labels["exporter"], "out_if": l.Labels["out_if"]}})
		if !slices.ContainsFunc(routers, func(s Single) bool { return s.Labels["site"] == e.Site && s.Labels["exporter"] == e.Labels["exporter"] }) {
			routers = append(routers, Single{RouterFailure, name, Labels{"site": e.Site, "exporter": e.Labels["exporter"]}})
		}
		if l.Provider != "" && !n.links[i].internal && !slices.ContainsFunc(providers, func(s Single) bool { return s.Name == l.Provider }) {
			providers = append(providers, Single{ProviderFailure, l.Provider, Labels{"out_if_provider": l.Provider}})
		}
	}
	if len(n.routers) == 1 { // with its only router, a network loses everything
		routers = nil
	}
	return slices.DeleteFunc(slices.Concat(links, routers, providers), func(s Single) bool { return !slices.Contains(kinds, s.Kind) })
}
