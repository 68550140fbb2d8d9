package statusreport

import (
	"cmp"
	"slices"

	"github.com/weirflow/weir/internal/status"
)

// merge joins reports. Its lists are sorted, and empty rather than nil.
func merge(reports []*status.Report) status.Overview {
	var all status.Report
	nodes := []status.Node{}
	for _, r := range reports {
		nodes = append(nodes, status.Node{Name: r.Node, Role: r.Role, Site: r.Site, LastSeen: r.Time})
		all.Exporters = append(all.Exporters, r.Exporters...)
		all.Routers = append(all.Routers, r.Routers...)
		all.Drops = append(all.Drops, r.Drops...)
		all.Links = append(all.Links, r.Links...)
		all.Problems = append(all.Problems, r.Problems...)
	}
	slices.SortFunc(nodes, func(a, b status.Node) int { return cmp.Compare(a.Name, b.Name) })
	return status.Overview{
		Nodes:      nodes,
		Partitions: []status.Partition{},
		Unknown:    []status.Unknown{},
		Exporters: fold(all.Exporters, addExporters, func(a, b status.Exporter) int {
			return cmp.Or(cmp.Compare(a.Site, b.Site), a.Addr.Compare(b.Addr))
		}),
		Routers: fold(all.Routers, fresherRouter, func(a, b status.Router) int {
			return cmp.Or(cmp.Compare(a.Site, b.Site), a.Addr.Compare(b.Addr))
		}),
		Drops: fold(all.Drops, addDrops, func(a, b status.Drop) int {
			return cmp.Or(cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Reason, b.Reason))
		}),
		Links: fold(all.Links, first, func(a, b status.Link) int {
			return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To))
		}),
		Problems: fold(all.Problems, first, func(a, b status.Problem) int {
			return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.What, b.What))
		}),
	}
}

// fold sorts items, and joins those that compare equal.
func fold[T any](items []T, join func(a, b T) T, compare func(a, b T) int) []T {
	slices.SortFunc(items, compare)
	folded := []T{}
	for _, item := range items {
		if last := len(folded) - 1; last >= 0 && compare(folded[last], item) == 0 {
			folded[last] = join(folded[last], item)
		} else {
			folded = append(folded, item)
		}
	}
	return folded
}

func first[T any](a, _ T) T { return a }

func addDrops(a, b status.Drop) status.Drop {
	a.Count += b.Count
	return a
}

// addExporters serves an exporter that reaches two partitions, through two replicators.
func addExporters(a, b status.Exporter) status.Exporter {
	if a.Imported && !b.Imported { // an import says nothing of a router that is sending
		return b
	} else if b.Imported && !a.Imported {
		return a
	}
	if b.LastSeen.After(a.LastSeen) {
		a, b = b, a
	}
	a.Datagrams += b.Datagrams
	a.Flows += b.Flows
	a.Malformed += b.Malformed
	a.Held += b.Held
	a.AwaitingRate += b.AwaitingRate
	a.Implausible += b.Implausible
	a.DroppedSamples += b.DroppedSamples
	a.Missed += b.Missed
	return a
}

// fresherRouter picks one worker's view, since each worker follows every router.
func fresherRouter(a, b status.Router) status.Router {
	if b.LastSeen.After(a.LastSeen) {
		return b
	}
	return a
}
