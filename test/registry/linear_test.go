//go:build suite

package registry_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/registry"
)

const (
	callers = 4
	maxIDs  = 210
)

// op is a call. Each caller has names of its own, so a call that the client
// repeats after a failover has the effect of one.
type op struct {
	kind string // "register", "shutdown" or "list"
	name string
}

// held is a node in the model; its id is its index plus one. Its slot is -1 if it has none.
type held struct {
	name string
	slot int
}

func (h held) show(index int) string {
	if h.slot < 0 {
		return fmt.Sprintf("%d %s ", index+1, h.name)
	}
	return fmt.Sprintf("%d %s collect-%d", index+1, h.name, h.slot)
}

func show(n registry.Node) string { return fmt.Sprintf("%d %s %s", n.ID, n.Name, n.Slot) }

// step is a registry that does one thing at a time. It never gives an id or a
// slot twice and never forgets a node, so a history that fits it did neither.
func step(nodes []held, o op) ([]held, string) {
	if o.kind == "list" {
		lines := make([]string, len(nodes))
		for i, n := range nodes {
			lines[i] = n.show(i)
		}
		return nodes, strings.Join(lines, "\n")
	}
	nodes = slices.Clone(nodes)
	i := slices.IndexFunc(nodes, func(n held) bool { return n.name == o.name })
	if i < 0 {
		i, nodes = len(nodes), append(nodes, held{o.name, -1})
	}
	if o.kind == "shutdown" {
		nodes[i].slot = -1
		return nodes, ""
	}
	var taken [maxIDs + 1]bool
	for _, n := range nodes {
		if n.slot >= 0 {
			taken[n.slot] = true
		}
	}
	if nodes[i].slot < 0 {
		nodes[i].slot = slices.Index(taken[:], false)
	}
	return nodes, nodes[i].show(i)
}

var model = porcupine.Model{
	Init: func() any { return []held(nil) },
	Step: func(state, input, output any) (bool, any) {
		next, want := step(state.([]held), input.(op))
		return output == want, next
	},
	Equal: func(a, b any) bool { return slices.Equal(a.([]held), b.([]held)) },
}

// history records calls. The servers register too, so ids are counted from after theirs.
type history struct {
	start  time.Time
	offset uint32
	count  atomic.Int64

	mu  sync.Mutex
	ops []porcupine.Operation
}

func (h *history) call(ctx context.Context, client *registry.Client, o op, mine map[string]registry.Node) error {
	var output string
	var err error
	began := time.Since(h.start)
	switch o.kind {
	case "register":
		var n registry.Node
		n, err = client.Register(ctx, registry.Registration{Name: o.name, Group: "collect"})
		mine[o.name] = n
		n.ID -= h.offset
		output = show(n)
	case "shutdown":
		err = client.Shutdown(ctx, mine[o.name])
	case "list":
		var list registry.Delta
		var lines []string
		list, err = client.List(ctx, 0)
		for _, n := range list.Nodes {
			if n.Group == "collect" {
				n.ID -= h.offset
				lines = append(lines, show(n))
			}
		}
		output = strings.Join(lines, "\n")
	}
	ended := time.Since(h.start)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, porcupine.Operation{Input: o, Output: output, Call: int64(began), Return: int64(ended)})
	h.count.Add(1)
	return err
}

// work makes random calls until stop is set.
func (h *history) work(ctx context.Context, client *registry.Client, caller int, stop *atomic.Bool) error {
	rng, mine := rand.New(rand.NewPCG(uint64(caller), 0)), map[string]registry.Node{}
	for i := 0; !stop.Load(); i++ {
		o := op{"register", fmt.Sprintf("c%d-%d", caller, rng.IntN(min(2+i/4, 50)))}
		if _, known := mine[o.name]; known {
			o.kind = []string{"register", "shutdown", "list"}[rng.IntN(3)]
		}
		if err := h.call(ctx, client, o, mine); err != nil {
			return fmt.Errorf("%v: %w", o, err)
		}
		time.Sleep(time.Duration(rng.IntN(10)) * time.Millisecond)
	}
	return nil
}

// progress waits for more calls to complete than can have been in flight.
func (h *history) progress(t *testing.T) {
	t.Helper()
	goal := h.count.Load() + 25*callers
	weirtest.Eventually(t, func() error {
		if n := h.count.Load(); n < goal {
			return fmt.Errorf("%d calls have completed, want %d", n, goal)
		}
		return nil
	})
}

func dial(t *testing.T, timeout time.Duration, addresses ...string) *registry.Client {
	client, err := registry.NewClient(registry.ClientOptions{Addresses: addresses, Timeout: timeout, AdminToken: "admin"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// trio is three registries on one log.
type trio struct {
	site      *weirtest.Site
	kafka     *weirtest.Kafka
	addresses []string
	servers   [3]*weirtest.Process
}

func (c *trio) start(i int) {
	c.servers[i] = c.site.Start("registry", "--set", "registry.listen="+c.addresses[i], "--set", fmt.Sprint("registry.name=r", i))
}

func (c *trio) leader(t *testing.T) (leader int) {
	weirtest.Eventually(t, func() error {
		for leader = range c.servers {
			if c.servers[leader].Metric("weir_registry_leader") == 1 {
				return nil
			}
		}
		return fmt.Errorf("no registry leads")
	})
	return leader
}

// forceSnapshot writes until the log is trimmed, so that the next server to start needs a snapshot.
func (c *trio) forceSnapshot(ctx context.Context, t *testing.T) {
	kafka, err := kgo.NewClient(kgo.SeedBrokers(c.kafka.Address))
	if err != nil {
		t.Fatal(err)
	}
	defer kafka.Close()
	client, before := dial(t, weirtest.Timeout, c.addresses...), int64(-1)
	weirtest.Eventually(t, func() error {
		offsets, err := kadm.NewClient(kafka).ListStartOffsets(ctx, "weir.registry")
		if err = errors.Join(err, offsets.Error()); err != nil {
			return err
		}
		if start := offsets["weir.registry"][0].Offset; before < 0 {
			before = start
		} else if start > before {
			return nil
		}
		_, err = client.Push(ctx, fmt.Appendf(nil, `{"format":1,"padding":"%0400000d"}`, rand.Int()))
		return errors.Join(err, fmt.Errorf("the log still starts at %d", before))
	})
}

func TestLinearizableAcrossKillsAndPauses(t *testing.T) {
	t.Parallel()
	c := &trio{addresses: []string{weirtest.FreeAddress(t), weirtest.FreeAddress(t), weirtest.FreeAddress(t)}}
	c.kafka = weirtest.Broker(t)
	c.site = weirtest.NewSite(t, "kafka.brokers="+c.kafka.Address,
		"registry.admin_token=admin", "registry.epoch=1h", "registry.failover=1500ms", "registry.addresses="+strings.Join(c.addresses, ","))
	for i := range c.servers {
		c.start(i)
		c.servers[i].AwaitMetric(1, "weir_registry_joined")
	}

	h := &history{start: time.Now(), offset: uint32(len(c.servers))}
	var stop atomic.Bool
	var wg sync.WaitGroup
	ctx, cancel := context.WithTimeout(t.Context(), 3*weirtest.Timeout)
	defer wg.Wait()
	defer cancel()
	for caller := range callers {
		client := dial(t, time.Second, c.addresses...)
		wg.Go(func() {
			if err := h.work(ctx, client, caller, &stop); err != nil {
				t.Error(err)
			}
		})
	}

	for range 2 {
		c.forceSnapshot(ctx, t)
		h.progress(t)
		killed := c.leader(t)
		c.servers[killed].Kill()
		h.progress(t)
		c.start(killed)
		h.progress(t)
		h.pause(ctx, t, c, &wg)
	}
	c.kafka.Kill()
	c.kafka.Restart()
	h.progress(t)
	stop.Store(true)
	wg.Wait()
	if err := h.call(ctx, dial(t, time.Second, c.addresses...), op{kind: "list"}, nil); err != nil {
		t.Fatal(err)
	}

	if term := c.servers[c.leader(t)].Metric("weir_registry_term"); term < 5 {
		t.Errorf("only %v terms after two kills and two pauses", term)
	}
	if result := porcupine.CheckOperationsTimeout(model, h.ops, weirtest.Timeout); result != porcupine.Ok {
		t.Fatalf("%d calls: %s", len(h.ops), result)
	}
	// The check must be able to fail: a last list that has lost a node does not fit.
	last := &h.ops[len(h.ops)-1]
	last.Output = last.Output.(string)[:strings.LastIndex(last.Output.(string), "\n")]
	if porcupine.CheckOperations(model, h.ops) {
		t.Error("a history with a lost node passed")
	}
	t.Logf("%d calls", len(h.ops))
}

// pause stops the leader until another has done some work. It wakes to find a
// read and a write waiting, sent after its state had gone stale.
func (h *history) pause(ctx context.Context, t *testing.T, c *trio, wg *sync.WaitGroup) {
	paused := c.leader(t)
	loyal := dial(t, weirtest.Timeout, slices.Concat(c.addresses[paused:], c.addresses[:paused])...)
	if err := h.call(ctx, loyal, op{kind: "list"}, nil); err != nil { // it connects now
		t.Fatal(err)
	}
	c.servers[paused].Signal(syscall.SIGSTOP)
	h.progress(t)
	for _, o := range []op{{kind: "list"}, {"register", fmt.Sprint("late-", h.count.Load())}} {
		wg.Go(func() {
			if err := h.call(ctx, loyal, o, map[string]registry.Node{}); err != nil {
				t.Error(err)
			}
		})
	}
	h.progress(t)
	c.servers[paused].Signal(syscall.SIGCONT)
}
