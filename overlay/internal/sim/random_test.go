package sim

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/weirflow/weir/overlay/internal/channel"
	"github.com/weirflow/weir/overlay/internal/store"
)

// world is a random mesh that carries one channel and one store.
type world struct {
	*mesh
	source, owner string // the nodes of the producer and the master
	producer      *channel.Producer
	consumers     map[string]*channel.Consumer
	received      map[string][]int
	sent          int

	master         *store.Master
	saved          []store.Change
	clones         map[string]*store.Clone
	asked, counted int // increments that were written, and those that had a good verdict
}

func (w *world) pick() string { return w.ids[w.rng.IntN(len(w.ids))] }

func newWorld(t *testing.T, seed uint64, size int) (w *world, tree []pair) {
	w = &world{mesh: newMesh(t, seed), consumers: map[string]*channel.Consumer{}, received: map[string][]int{}, clones: map[string]*store.Clone{}}
	w.maxDelay = 3
	var forwarders []string
	for i := range size {
		id, leaf := fmt.Sprintf("n%02d", i), i > 0 && w.rng.IntN(6) == 0
		w.add(id, leaf)
		if i > 0 {
			tree = append(tree, pair{id, forwarders[w.rng.IntN(len(forwarders))]})
			w.link(id, tree[i-1][1])
		}
		if !leaf {
			forwarders = append(forwarders, id)
		}
	}
	for range size / 2 {
		w.link(w.pick(), w.pick())
	}
	w.source, w.owner = w.pick(), w.pick()
	w.producer, w.master = channel.NewProducer(2000, w.rng), store.NewMaster(w.owner, nil, w.rng)
	for i, at := range w.rng.Perm(size) {
		id := w.ids[at]
		w.nodes[id].deliver = func(from, topic string, payload []byte) { w.deliver(id, from, topic, payload) }
		if i < 5 && id != w.source {
			w.consumers[id] = channel.NewConsumer(id, w.source, 1, 2000, nil)
		}
		if i >= size-5 && id != w.owner {
			w.newClone(id)
		}
	}
	return w, tree
}

func (w *world) newClone(id string) {
	w.clones[id] = store.NewClone(id, uint64(w.now)<<20, w.rng)
	w.clones[id].Follow(w.owner)
}

func (w *world) deliver(at, from, topic string, payload []byte) {
	m, err := channel.Parse(payload)
	switch {
	case err != nil:
		w.t.Fatal(err)
	case topic == "channel" && at == w.source:
		w.producer.Receive(from, m)
	case topic == "channel":
		w.consumers[at].Receive(m)
	case at == w.owner:
		w.master.Receive(from, m)
	default:
		w.clones[at].Receive(from, m)
	}
}

func (w *world) transmit(from, topic string, sends []channel.Send) {
	for _, s := range sends {
		w.send(from, s.To, topic, append(s.AppendHead(nil), s.Payload...))
	}
}

func (w *world) tick() {
	w.step()
	w.crossings, w.delivered = nil, nil
	w.producer.Tick()
	w.transmit(w.source, "channel", w.producer.Drain())
	w.master.Tick()
	if plan := w.master.Plan(time.UnixMilli(int64(w.now) * 100)); plan != nil {
		w.saved = append(w.saved, plan.Changes...)
		w.master.Commit(plan, true)
	}
	w.transmit(w.owner, "store", w.master.Drain().Sends)
	for _, id := range w.ids {
		if c := w.consumers[id]; c != nil {
			for _, event := range c.Take() {
				n, _ := strconv.Atoi(string(event))
				w.received[id] = append(w.received[id], n)
			}
			c.Ack()
			c.Tick()
			w.transmit(id, "channel", c.Drain())
		}
		if c := w.clones[id]; c != nil {
			c.Tick()
			out := c.Drain()
			w.transmit(id, "store", out.Sends)
			for _, v := range out.Verdicts {
				if v.Err == nil && v.ID%2 == 0 {
					w.counted++
				}
			}
		}
	}
}

func (w *world) work() {
	w.producer.Send([]byte(strconv.Itoa(w.sent)), w.producer.Sessions()...)
	w.sent++
	for _, id := range w.ids {
		if c := w.clones[id]; c != nil && w.rng.IntN(4) == 0 {
			w.asked++
			c.Write(store.Write{ID: uint64(2 * w.now), Op: store.Add, Key: "count", Value: store.NewCounter(1)})
			c.Write(store.Write{
				ID: uint64(2*w.now + 1), Op: []store.Op{store.Put, store.PutUnique, store.Erase, store.Add}[w.rng.IntN(4)],
				Key: strconv.Itoa(w.rng.IntN(20)), Value: store.NewText(id), TTL: time.Duration(w.rng.IntN(2)) * time.Second,
			})
		}
	}
}

func (w *world) disturb() {
	switch id := w.pick(); w.rng.IntN(12) {
	case 0, 1, 2:
		if peers := w.neighbours(id); len(peers) > 0 {
			w.cut(id, peers[w.rng.IntN(len(peers))])
		}
	case 3, 4, 5:
		w.link(id, w.pick())
	case 6:
		w.subscribe(id, strconv.Itoa(w.now))
	case 7:
		// The ends of the channel outlive this, so that their whole sequence can be checked.
		if w.rng.IntN(4) == 0 {
			id = w.owner
		}
		w.restart(id, uint64(2000+w.now), "restarted")
		if id == w.owner {
			w.master = store.NewMaster(id, w.saved, w.rng)
		} else if w.clones[id] != nil {
			w.newClone(id)
		}
	}
}

func (w *world) until(what string, done func() bool) {
	w.t.Helper()
	for range 1500 {
		if w.tick(); done() {
			return
		}
	}
	w.t.Fatalf("still waiting for %s", what)
}

func (w *world) inStep() bool {
	for _, c := range w.clones {
		same := slices.EqualFunc(c.Snapshot(), w.master.Snapshot(), func(a, b store.Change) bool {
			return a.Key == b.Key && a.Value.Equal(b.Value) && a.Expires.Equal(b.Expires)
		})
		if !same || !c.Idle() {
			return false
		}
	}
	return w.master.Idle()
}

func runWorld(t *testing.T, seed uint64, size int) {
	w, tree := newWorld(t, seed, size)
	w.until("the consumers", func() bool { return len(w.producer.Sessions()) == len(w.consumers) })
	for range 150 {
		w.disturb()
		w.work()
		w.tick()
	}
	for range 100 { // routes must be right in whatever pieces the mesh has fallen into
		w.tick()
	}
	w.checkRoutes()
	for _, link := range tree {
		w.link(link[0], link[1])
	}
	for range 60 {
		w.tick()
	}
	w.until("acknowledgements", w.producer.Idle)
	w.until("the clones to equal their master", w.inStep)
	w.checkRoutes()
	confirmed := w.counted + len(w.clones) // in a repaired mesh, no write may fail
	for _, c := range w.clones {
		w.asked++
		c.Write(store.Write{ID: uint64(2 * w.now), Op: store.Add, Key: "count", Value: store.NewCounter(1)})
	}
	w.until("the last writes", w.inStep)
	equal(t, "confirmed increments", w.counted, confirmed)

	for id := range w.consumers {
		if got := w.received[id]; len(got) != w.sent || !slices.IsSorted(got) || len(slices.Compact(slices.Clone(got))) != w.sent {
			t.Errorf("%s received %v of %d events", id, got, w.sent)
		}
	}
	value, _ := w.master.Get("count")
	if count, _ := value.Any().(int64); count < int64(w.counted) || count > int64(w.asked) {
		t.Errorf("the counter is %d after %d increments, of which %d were confirmed", count, w.asked, w.counted)
	}
}

func TestRandomMeshes(t *testing.T) {
	for seed, size := range []int{2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 10, 12, 14, 17, 20, 30, 50} {
		t.Run(fmt.Sprintf("seed %d with %d nodes", seed, size), func(t *testing.T) { runWorld(t, uint64(seed), size) })
	}
}

func FuzzRandomMesh(f *testing.F) {
	f.Add(uint64(99), uint8(4))
	f.Fuzz(func(t *testing.T, seed uint64, size uint8) { runWorld(t, seed, 2+int(size)%12) })
}
