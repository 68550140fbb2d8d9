package relay

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/schemas"
)

// troubles holds the latest failure of each job that is being retried.
type troubles struct {
	mu   sync.Mutex
	what map[string]string
}

// set reports whether the failure is news.
func (t *troubles) set(subject, what string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.what == nil {
		t.what = map[string]string{}
	}
	before := t.what[subject]
	t.what[subject] = what
	return before != what
}

func (t *troubles) clear(subject string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.what, subject)
}

func (t *troubles) problems() (problems []status.Problem) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, subject := range slices.Sorted(maps.Keys(t.what)) {
		problems = append(problems, status.Problem{Subject: subject, What: t.what[subject], Advice: "Remove the cause. The relay keeps trying, and resumes where it stopped."})
	}
	return problems
}

func (r *relay) trouble(subject string, err error) {
	if r.troubles.set(subject, err.Error()) {
		r.env.Log.Warn(subject+" is held up; will keep trying", "error", err)
	}
}

func (r *relay) report(report *status.Report) {
	problem := func(subject, what, advice string) {
		report.Problems = append(report.Problems, status.Problem{Subject: subject, What: what, Advice: advice})
	}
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
			problem("overlay peer "+p.Address, fmt.Sprintf("%s has no link to it: %v", r.node.ID(), p.Err),
				"Check that the relay there is running, and the network between. Traffic takes another path if there is one, and otherwise waits in Kafka.")
		}
	}
	for _, topic := range r.env.Config.Relay.Import {
		if !offered[topic] {
			problem("import of "+topic, "no reachable site exports it", "Check `weir overlay peers`, and relay.export at the other sites.")
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append([]string{NetworksStore}, r.env.Config.Relay.Stores...)))) {
		if masters := r.node.Masters(name); len(masters) > 1 {
			problem("store "+name, "it has several masters: "+strings.Join(masters, ", "), "Name it in relay.stores at one relay only, and delete the topic "+schemas.TopicStorePrefix+name+" at the other sites.")
		}
	}
	report.Problems = append(report.Problems, r.troubles.problems()...)
}
