package overlay

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tested is a node with its log and events.
type tested struct {
	*Node
	mu     sync.Mutex
	log    bytes.Buffer
	events []string
}

func (n *tested) Write(b []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(b)
}

func (n *tested) logged(text string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Contains(n.log.String(), text)
}

func (n *tested) seen() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Join(n.events, ", ")
}

func start(t *testing.T, c Config, peers ...*tested) *tested {
	t.Helper()
	n := &tested{}
	c.Listen, c.Log = "127.0.0.1:0", slog.New(slog.NewTextHandler(n, nil))
	if c.LinkTimeout == 0 {
		c.LinkTimeout = time.Minute // a busy machine must not cut links
	}
	c.OnEvent = func(e Event) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.events = append(n.events, string(e.Kind)+" "+e.Node)
	}
	for _, peer := range peers {
		c.Peers = append(c.Peers, peer.Addr())
	}
	var err error
	if n.Node, err = Start(c); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Close)
	return n
}

func timeoutContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for ctx := timeoutContext(t); !done(); {
		if !sleepFor(ctx, 10*time.Millisecond) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func count(t *testing.T, n *tested, prefix string) *atomic.Int64 {
	var received atomic.Int64
	_, err := n.Subscribe(prefix, func(Message) { received.Add(1) })
	ok(t, err)
	return &received
}
