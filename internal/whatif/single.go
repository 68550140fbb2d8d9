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

// Label returns the names of the link and its exporter, or else their numbers.
func (l *Link) Label() string {
	return l.Exporter.label() + " " + cmp.Or(l.Name, "ifIndex "+l.Labels["out_if"])
}

func (e *Exporter) label() string { return cmp.Or(e.Name, e.Labels["exporter"]) }

// Identify returns the labels that tell a link from all others.
func (n *Network) Identify(link int) Labels {
	l := &n.Links[link]
	labels := Labels{"exporter": l.Exporter.Labels["exporter"], "out_if": l.Labels["out_if"]}
	if slices.ContainsFunc(n.routers, func(r router) bool { return r.Addr == l.Exporter.Addr && r.Site != l.Exporter.Site }) {
		labels["site"] = l.Exporter.Site
	}
	return labels
}

func (n *Network) singles(kinds []Kind) []Single {
	var links, routers, providers []Single
	seenRouters, seenProviders := map[*Exporter]bool{}, map[string]bool{"": true}
	for i := range n.Links {
		l := &n.Links[i]
		if n.links[i].before.Bits == 0 || l.Index == 0 {
			continue
		}
		links = append(links, Single{LinkFailure, l.Label(), n.Identify(i)})
		if !seenRouters[l.Exporter] {
			labels := n.Identify(i)
			delete(labels, "out_if")
			routers, seenRouters[l.Exporter] = append(routers, Single{RouterFailure, l.Exporter.label(), labels}), true
		}
		if !seenProviders[l.Provider] && !n.links[i].internal {
			providers, seenProviders[l.Provider] = append(providers, Single{ProviderFailure, l.Provider, Labels{"out_if_provider": l.Provider}}), true
		}
	}
	if len(n.routers) == 1 { // with its only router, a network loses everything
		routers = nil
	}
	return slices.DeleteFunc(slices.Concat(links, routers, providers), func(s Single) bool { return !slices.Contains(kinds, s.Kind) })
}
