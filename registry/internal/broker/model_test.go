package broker

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weirflow/weir/registry/internal/pb"
)

const modelIDs = 6

// model is a registry that does one thing at a time, in the plainest way.
type model struct {
	epoch  int
	banned uint32
	nodes  [modelIDs + 1]*modelNode
}

type modelNode struct {
	name, group     string
	slot, lastEpoch int
}

func (m *model) freeSlot(group string) int {
	for slot := 0; ; slot++ {
		if !slices.ContainsFunc(m.nodes[:], func(n *modelNode) bool { return n != nil && n.group == group && n.slot == slot }) {
			return slot
		}
	}
}

func (m *model) active(id uint32) bool { return m.nodes[id] != nil && m.nodes[id].lastEpoch >= m.epoch }

func (m *model) show(id uint32) string {
	n := m.nodes[id]
	text := fmt.Sprintf("%d:%s:", id, n.name)
	if n.slot >= 0 {
		text += fmt.Sprint("slot-", n.slot)
	}
	if !m.active(id) {
		text += ":expired"
	}
	return text
}

func (m *model) register(name, group string) string {
	for id := uint32(1); id <= modelIDs; id++ {
		if n := m.nodes[id]; m.active(id) && n.name == name {
			if id != m.banned && (n.slot < 0 || n.group != group) {
				n.slot, n.group = m.freeSlot(group), group
			}
			return m.extend(id)
		}
	}
	for id := uint32(1); id <= modelIDs; id++ {
		if m.nodes[id] == nil && id != m.banned {
			m.nodes[id] = &modelNode{name, group, m.freeSlot(group), m.epoch + 1}
			return m.show(id)
		}
	}
	return noFreeID.String()
}

func (m *model) extend(id uint32) string {
	if !m.active(id) {
		return notFound.String()
	} else if id == m.banned {
		return banned.String()
	}
	m.nodes[id].lastEpoch = m.epoch + 1
	return m.show(id)
}

func (m *model) advance() {
	m.epoch++
	for id, n := range m.nodes {
		if n != nil && n.lastEpoch+1 < m.epoch {
			m.nodes[id] = nil
		}
	}
}

func (m *model) list() string {
	var words []string
	for id, n := range m.nodes {
		if n != nil {
			words = append(words, m.show(uint32(id)))
		}
	}
	return strings.Join(words, " ")
}

func outcome(n *pb.Node, err error) string {
	if err != nil {
		return reasonOf(err).String()
	}
	return show(n)
}

// latest returns a node as the dirty state has it, for its generation.
func (r *rig) latest(id uint32) *pb.Node {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.dirty.Nodes() {
		if n.GetId() == id {
			return n
		}
	}
	return &pb.Node{Id: id}
}

// randomCall gives the broker and the model one operation, and returns the check of its reply.
func randomCall(r *rig, m *model, rng *rand.Rand) func() {
	id := 1 + rng.Uint32N(modelIDs)
	switch rng.IntN(10) {
	case 0:
		m.banned = id
		call := r.config(ban(id, id))
		return func() { call.ok(r.t) }
	case 1:
		want := m.active(id)
		if want {
			m.nodes[id].slot = -1
		}
		call := r.shuttingDown(r.latest(id))
		return func() { equal(r.t, call.answered() && call.err == nil, want) }
	case 2, 3:
		call, want := r.extending(r.latest(id)), m.extend(id)
		return func() { equal(r.t, outcome(call.res.GetNode(), call.err), want) }
	case 4, 5:
		r.log.Step(true, nil)
		synctest.Wait()
		return func() {}
	}
	name, group := fmt.Sprint("n", rng.IntN(9)), []string{"one", "one", "two"}[rng.IntN(3)]
	call, want := r.registering(name, func(reg *pb.Registration) { reg.Group = group }), m.register(name, group)
	return func() { equal(r.t, outcome(call.res.GetNode(), call.err), want) }
}

func TestRandomOperationsMatchASerialModel(t *testing.T) {
	for seed := range uint64(20) {
		scenario(t, func(r *rig) {
			rng, m := rand.New(rand.NewPCG(seed, 0)), &model{epoch: 1}
			for range 30 {
				var checks []func()
				r.log.Hold()
				for range 4 {
					for range rng.IntN(4) {
						checks = append(checks, randomCall(r, m, rng))
					}
					if rng.IntN(4) == 0 {
						pass(epoch)
						m.advance()
					}
				}
				r.release()
				for _, check := range checks {
					check()
				}
				r.lists(m.list())
				r.agrees()
				if rng.IntN(8) == 0 {
					r.crash()
					r = r.restart()
				}
			}
		}, lastID(modelIDs), strictLeases, func(o *Options) { o.SnapshotBytes = 2000 })
	}
}
