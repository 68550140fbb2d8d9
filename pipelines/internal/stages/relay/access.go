package relay

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/overlay"
)

// exportsTo reports whether a site may take this one's topics.
func (r *relay) exportsTo(site string) bool {
	return slices.Contains(r.env.Config.Relay.ExportTo, site)
}

// exportFilter returns exportsTo for one topic's producer, which calls it under its own lock. Each
// refused site is logged once.
func (r *relay) exportFilter(topic string) func(site string) bool {
	logged := map[string]bool{}
	return func(site string) bool {
		if !r.exportsTo(site) && !logged[site] && len(logged) < maxRemembered {
			logged[site] = true
			r.env.Log.Warn("refused a topic to a site that is not in relay.export_to", "topic", topic, "site", site)
		}
		return r.exportsTo(site)
	}
}

// trustsMaster reports whether this site accepts a store's master at the given site.
func (r *relay) trustsMaster(site string) bool {
	return mayBeMaster(r.env.Config, r.node.Site(r.node.ID()), site)
}

// ignoredMasters returns an error that names the untrusted nodes that claim to be a store's
// master, or nil.
func ignoredMasters(node *overlay.Node, store string) error {
	var names []string
	for _, id := range node.IgnoredMasters(store) {
		names = append(names, id+" of the site "+node.Site(id))
	}
	if names == nil {
		return nil
	}
	return fmt.Errorf("%s claims to be the master of the store %s; if it is, add that site to relay.store_masters here", strings.Join(names, ", and "), store)
}

// IgnoredMasters returns an error that names the untrusted nodes that claim to be a store's
// master, or nil.
func (v *Visit) IgnoredMasters(store string) error { return ignoredMasters(v.Node, store) }

// reportAccess shows where relay.export_to or relay.store_masters may hold data back.
func (r *relay) reportAccess(report *status.Report, nodes []overlay.NodeInfo) {
	c := r.env.Config
	for _, topic := range c.Relay.Export {
		taken, refused := false, []string{}
		for _, n := range nodes[1:] {
			if IsVisitor(n.ID) || !slices.Contains(Imports(n), topic) || n.Site == nodes[0].Site {
				continue
			}
			if r.exportsTo(n.Site) {
				taken = true
			} else {
				refused = append(refused, n.Site)
			}
		}
		// If the operator has set the list and a listed site imports the topic, the other sites are
		// left out on purpose.
		if len(refused) > 0 && (!taken || !c.IsSet("relay.export_to")) {
			slices.Sort(refused)
			report.AddProblem("export of "+topic,
				fmt.Sprintf("It is asked for by %s, but relay.export_to at %s has only %s.", strings.Join(slices.Compact(refused), ", "), c.Site, strings.Join(c.Relay.ExportTo, ", ")),
				"Set relay.export_to to the sites that may have it. The records wait in Kafka for as long as it keeps them.")
		}
	}
	if err := ignoredMasters(r.node, NetworksStore); err != nil && r.client != nil {
		report.AddProblem("store "+NetworksStore, "A master is ignored: "+err.Error()+".", "Otherwise, remove the store from relay.stores there. This site's copy does not follow that node.")
	}
}
