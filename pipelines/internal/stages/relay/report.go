package relay

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/schemas"
)

// fail shows a job's latest failure in the status, until it has recovered.
func (r *relay) fail(subject string, err error) {
	const advice = "Remove the cause. The relay keeps trying, and resumes where it stopped."
	if len(r.failures.Set(subject, status.Problem{Subject: subject, What: "It is failing: " + err.Error() + ".", Advice: advice})) > 0 {
		r.env.Log.Warn(subject+" is failing; will keep trying", "error", err)
	}
}

// recovered clears a job's failure.
func (r *relay) recovered(subject string) {
	r.failures.Set(subject)
	r.refusals.Delete(subject)
	r.failedImports.Delete(subject)
}

func (r *relay) report(report *status.Report) {
	report.Exports = r.env.Config.Relay.Export
	nodes := r.node.Nodes()
	offered := map[string]bool{}
	for _, n := range nodes {
		for _, peer := range n.Peers {
			if n.ID < peer && !IsVisitor(n.ID) && !IsVisitor(peer) {
				report.Links = append(report.Links, status.Link{From: n.ID, To: peer})
			}
		}
		for _, topic := range Exports(n) {
			offered[topic] = offered[topic] || n.ID != r.node.ID()
		}
	}
	peers := r.node.Peers()
	slices.SortFunc(peers, func(a, b overlay.Peer) int { return strings.Compare(a.Address, b.Address) })
	for _, p := range peers {
		if p.Err != nil {
			report.AddProblem("overlay peer "+p.Address, fmt.Sprintf("The relay %s has no link to it: %v.", r.node.ID(), p.Err),
				"Check that the relay there is running, and the network between. Traffic takes another path if there is one, and otherwise waits in Kafka.")
		}
	}
	for _, topic := range r.env.Config.Relay.Import {
		if !offered[topic] {
			report.AddProblem("import of "+topic, "No reachable site exports it.", "Check `weir overlay peers`, and relay.export at the other sites.")
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append([]string{NetworksStore}, r.env.Config.Relay.Stores...)))) {
		if masters := r.node.Masters(name); len(masters) > 1 {
			report.AddProblem("store "+name, "It has several masters: "+strings.Join(masters, ", ")+".", "Name it in relay.stores at one relay only, and delete the topic "+schemas.TopicStorePrefix+name+" at the other sites.")
		}
	}
	r.reportAccess(report, nodes)
	r.reportLostSites(report)
	r.reportCertificate(report)
	r.failures.Report(report)
}
