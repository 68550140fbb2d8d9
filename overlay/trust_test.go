package overlay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirflow/weir/overlay/internal/routing"
	"github.com/weirflow/weir/overlay/internal/wire"
)

// authority starts nodes with certificates, and keeps those.
type authority struct {
	KeyPair
	t     *testing.T
	pairs map[string]KeyPair
}

func newAuthority(t *testing.T) *authority {
	t.Parallel()
	return &authority{must(NewAuthority(time.Hour)), t, map[string]KeyPair{}}
}

func (a *authority) start(c Config, peers ...*tested) *tested {
	if _, issued := a.pairs[c.ID]; !issued {
		a.pairs[c.ID] = must(Issue(a.KeyPair, c.ID, time.Hour))
	}
	c.Credentials = credentialsOf(a.Certificate, a.pairs[c.ID])
	return start(a.t, c, peers...)
}

func credentialsOf(authorities []byte, pair KeyPair) *Credentials {
	return must(NewCredentials(authorities, pair.Certificate, pair.Key))
}

// intercept links a hop to a node, and lets change decide what the hop makes of each frame from there.
func intercept(t *testing.T, hop, from *tested, change func(frame []byte) [][]byte) {
	l := hop.newLink(must(net.Dial("tcp", from.Addr())), &dialer{})
	ok(t, l.handshake(t.Context()))
	var running sync.WaitGroup
	running.Go(l.write)
	running.Go(func() {
		r := &receiver{link: l}
		for frame, err := l.readFrame(wire.MaxBody); err == nil; frame, err = l.readFrame(wire.MaxBody) {
			for _, changed := range change(frame.B) {
				_ = r.take(&wire.Buffer{B: bytes.Clone(changed)})
			}
		}
	})
	t.Cleanup(func() {
		l.abort(ErrClosed)
		hop.out.stop(l)
		running.Wait()
	})
}

// inbox is what a node has consumed.
type inbox struct {
	mu     sync.Mutex
	events []string
	err    error // of the latest stream to end
}

func consume(t *testing.T, n *tested) *inbox {
	in := &inbox{}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		_ = n.Consume(t.Context(), "", func(ctx context.Context, s *Stream) {
			for err := error(nil); err == nil; {
				var events [][]byte
				events, err = s.Receive(ctx)
				in.mu.Lock()
				for _, event := range events {
					in.events = append(in.events, s.Site+": "+string(event))
				}
				in.err = err
				in.mu.Unlock()
			}
		})
	})
	return in
}

func (in *inbox) read() ([]string, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.events), in.err
}

func (in *inbox) await(t *testing.T, want ...string) {
	t.Helper()
	eventually(t, "the events", func() bool { got, _ := in.read(); return len(got) >= len(want) })
	if got, _ := in.read(); !slices.Equal(got, want) {
		t.Errorf("got %.200q, want %.200q", got, want)
	}
}

func TestHopCannotReadAlterOrReplay(t *testing.T) {
	ca, ctx := newAuthority(t), timeoutContext(t)
	ams, hop := ca.start(Config{ID: "ams"}), ca.start(Config{ID: "hop"})
	core, spare := ca.start(Config{ID: "core"}, hop), ca.start(Config{ID: "spare"}, hop)
	var large atomic.Int64
	var held []byte
	intercept(t, hop, ams, func(frame []byte) [][]byte {
		if bytes.Contains(frame, []byte("secret")) {
			t.Error("the hop can read what it forwards")
		}
		if t := wire.Type(frame[0]); t != wire.TypeBatch && t != wire.TypeUrgent || len(frame) < 2000 {
			return [][]byte{frame}
		}
		switch large.Add(1) {
		case 1:
			frame[len(frame)/4] ^= 1 // within an event, even if the frame has one for each consumer
		case 2:
			held = bytes.Clone(frame)
			return nil
		case 3:
			return [][]byte{frame, held, frame, held}
		}
		return [][]byte{frame}
	})
	inboxes := []*inbox{consume(t, core), consume(t, spare)}
	p := must(ams.Produce("flows"))
	ok(t, p.AwaitConsumers(ctx, 2))
	var want []string
	for i := range 4 {
		event := strings.Repeat(fmt.Sprint("secret ", i), 400)
		ok(t, p.Send(ctx, []byte(event)))
		want = append(want, "ams: "+event)
		eventually(t, "the frame", func() bool { return large.Load() > int64(i) })
	}
	for _, in := range inboxes {
		in.await(t, want...)
	}
	if a, b := core.Stats(), spare.Stats(); a.Unauthentic+b.Unauthentic == 0 || a.Replayed+b.Replayed == 0 {
		t.Errorf("the consumers count %+v and %+v", a, b)
	}

	master, clone := must(ams.Master(ctx, "s", nil)), must(core.Clone("s"))
	ok(t, master.Put(ctx, "secret key", Text("secret value"), 0))
	eventually(t, "the entry", func() bool { found, _ := clone.Exists(ctx, "secret key"); return found })
}

func TestSealedEventCrossesASharedLinkOnce(t *testing.T) {
	ca, ctx := newAuthority(t), timeoutContext(t)
	hub := ca.start(Config{ID: "hub"})
	inboxes := []*inbox{consume(t, ca.start(Config{ID: "one"}, hub)), consume(t, ca.start(Config{ID: "two"}, hub))}
	event, want := strings.Repeat("x", 1_000_000), []string(nil)
	for id, limit := range map[string]uint64{"plain": 1_100_000, "compressed": 100_000} {
		source := ca.start(Config{ID: id, Compress: id == "compressed"}, hub)
		p := must(source.Produce("c"))
		ok(t, p.AwaitConsumers(ctx, 2))
		ok(t, p.Send(ctx, []byte(event)))
		want = append(want, id+": "+event)
		for _, in := range inboxes {
			in.await(t, want...)
		}
		if s := source.Stats(); s.BytesSent > limit*(1+s.Resent) {
			t.Errorf("%s sent %d bytes", id, s.BytesSent)
		}
	}
}

func TestHopCannotForgeAdverts(t *testing.T) {
	ca, ctx := newAuthority(t), timeoutContext(t)
	hop := ca.start(Config{ID: "hop"})
	core, ams := ca.start(Config{ID: "core"}, hop), ca.start(Config{ID: "ams"}, hop)
	must(ams.Produce("true"))
	ok(t, hop.Await(ctx, "core"))
	offers := func() string {
		nodes := core.Nodes()
		if i := slices.IndexFunc(nodes, func(n NodeInfo) bool { return n.ID == "ams" }); i >= 0 {
			return fmt.Sprint(nodes[i].Site, nodes[i].Offers)
		}
		return ""
	}
	eventually(t, "the offer", func() bool { return offers() == "ams[true]" })

	hop.mu.Lock()
	altered := *hop.table.Latest("ams")
	altered.Version.Clock += 100
	altered.Kind, altered.Offers = routing.KindInterests, []string{"false"}
	resigned, unsigned := altered, altered
	hop.signAdvert(&resigned)
	unsigned.Chain, unsigned.Signature = nil, nil
	hop.sendAdverts(hop.links["core"], []*routing.Advert{&altered, &resigned, &unsigned})
	hop.mu.Unlock()
	eventually(t, "the refusals", func() bool { return core.Stats().UntrustedAdverts == 3 })
	if got := offers(); got != "ams[true]" || !core.logged("wrong signature") || !core.logged("does not permit the id ams") {
		t.Errorf("core believes %s", got)
	}
}

func TestSiteComesFromTheCertificate(t *testing.T) {
	ca, ctx := newAuthority(t), timeoutContext(t)
	ca.pairs["ams-2"] = must(IssueForSites(ca.KeyPair, "ams-2", []string{"ams", "rtm"}, time.Hour))
	core := ca.start(Config{ID: "core"})
	ca.start(Config{ID: "ams-2"}, core)
	liar := ca.start(Config{ID: "fra"})
	liar.mu.Lock()
	liar.config.Site = "ams"
	liar.table.Announce()
	liar.mu.Unlock()
	liar.SetPeers(core.Addr())
	ok(t, errors.Join(core.Await(ctx, "ams-2"), core.Await(ctx, "fra")))
	if core.Site("ams-2") != "ams" || core.Site("fra") != "fra" || core.Site("nobody") != "" {
		t.Errorf("core has %+v", core.Nodes())
	}
	if _, err := Start(Config{ID: "fra", Site: "ams", Credentials: credentialsOf(ca.Certificate, ca.pairs["fra"])}); err == nil {
		t.Error("a node started at another site than its certificate's")
	}
}

func TestProducerAndStoreAdmitOnlyTheirSites(t *testing.T) {
	ca, ctx := newAuthority(t), timeoutContext(t)
	only := func(want string) func(string) bool { return func(site string) bool { return site == want } }
	core := ca.start(Config{ID: "core", AllowWriter: only("ams")})
	ams, hub := ca.start(Config{ID: "ams", AllowMaster: only("core")}, core), ca.start(Config{ID: "a-hub"}, core)
	admitted, refused := consume(t, ams), consume(t, hub)
	p := must(core.ProduceFor("c", only("ams")))
	eventually(t, "the refusal", func() bool { _, err := refused.read(); return errors.Is(err, ErrRefused) })
	ok(t, p.AwaitConsumers(ctx, 1))
	ok(t, p.Send(ctx, []byte("event")))
	admitted.await(t, "core: event")
	if got := p.Consumers(); len(got) != 1 || got[0].Site() != "ams" {
		t.Errorf("the consumers are %v", got)
	}

	master, writer, reader := must(core.Master(ctx, "s", nil)), must(ams.Clone("s")), must(hub.Clone("s"))
	ok(t, writer.Put(ctx, "first", Text("v"), 0))
	if err := reader.Clear(ctx); !errors.Is(err, ErrDenied) {
		t.Errorf("the hub's clear: %v", err)
	}
	eventually(t, "the log", func() bool {
		return core.logged(`"store written" store=s operation=put key=first site=ams`) && core.logged(`a store" store=s operation=clear key="" site=a-hub`)
	})
	reader.Close()
	must(hub.Master(ctx, "s", nil)) // empty, and first by id
	eventually(t, "the claim", func() bool { return len(ams.IgnoredMasters("s")) == 1 })
	writer.tick()
	ok(t, writer.Put(ctx, "second", Text("v"), 0))
	for _, s := range []*Store{master, writer} {
		if keys := fmt.Sprint(must(s.Keys(ctx))); keys != "[first second]" {
			t.Errorf("%s has %s", s.node.ID(), keys)
		}
	}
}

func TestRevocationShutsANodeOutBehindAHop(t *testing.T) {
	ca, ctx := newAuthority(t), timeoutContext(t)
	core := ca.start(Config{ID: "core"})
	hub := ca.start(Config{ID: "hub"}, core) // it never hears of the revocation
	near, far := ca.start(Config{ID: "near"}, core), ca.start(Config{ID: "far"}, hub)
	inboxes := []*inbox{consume(t, hub), consume(t, near), consume(t, far)}
	p := must(core.Produce("c"))
	ok(t, p.AwaitConsumers(ctx, 3))
	ok(t, p.Send(ctx, []byte("before")))
	ok(t, p.Flush(ctx))

	revoked := ca.KeyPair
	for _, id := range []string{"near", "far"} { // the second list keeps the first's entry
		revoked.Certificate = must(Revoke(revoked, ca.pairs[id].Certificate))
	}
	ok(t, core.SetCredentials(credentialsOf(revoked.Certificate, ca.pairs["core"])))
	ok(t, p.Send(ctx, []byte("after")))
	inboxes[0].await(t, "core: before", "core: after")
	eventually(t, "the refusals", func() bool {
		return len(core.Nodes()) == 2 && len(p.Consumers()) == 1 && core.logged("refused a link") && core.logged("ignored an advert")
	})
	inboxes[1].await(t, "core: before")
	inboxes[2].await(t, "core: before")
	if err := credentialsOf(revoked.Certificate, ca.pairs["far"]).Check(time.Now()); !errors.Is(err, ErrRevoked) {
		t.Errorf("far's own check: %v", err)
	}
	if _, err := NewCredentials(revoked.Certificate[:len(revoked.Certificate)-40], ca.pairs["core"].Certificate, ca.pairs["core"].Key); err == nil {
		t.Error("a file whose revocation list is cut off was taken")
	}

	ok(t, far.SetCredentials(credentialsOf(revoked.Certificate, must(Issue(ca.KeyPair, "far", time.Hour)))))
	ok(t, p.AwaitConsumers(ctx, 2))
}

func TestExpiryShutsALinkedNodeOut(t *testing.T) {
	ca := newAuthority(t)
	core := ca.start(Config{ID: "core"})
	ams := ca.start(Config{ID: "ams"}, core)
	ok(t, core.Await(timeoutContext(t), "ams"))
	ok(t, ams.SetCredentials(credentialsOf(ca.Certificate, must(Issue(ca.KeyPair, "ams", 2*time.Second)))))
	eventually(t, "its end", func() bool { return len(core.Nodes()) == 1 && core.logged("has expired") })
}

func TestAuthorityChangesWithNoOutage(t *testing.T) {
	old, next, ctx := newAuthority(t), must(NewAuthority(time.Hour)), timeoutContext(t)
	hub := old.start(Config{ID: "hub"})
	ams, core := old.start(Config{ID: "ams"}, hub), old.start(Config{ID: "core"}, hub)
	in, p, nodes := consume(t, core), must(ams.Produce("c")), []*tested{ams, hub, core}
	ok(t, p.AwaitConsumers(ctx, 1))
	first, both, renewed := p.Consumers(), slices.Concat(old.Certificate, next.Certificate), map[string]KeyPair{}
	for _, n := range nodes {
		renewed[n.ID()] = must(Issue(next, n.ID(), time.Hour))
	}
	var want []string
	for _, step := range []struct {
		authorities []byte
		pairs       map[string]KeyPair
	}{{both, old.pairs}, {both, renewed}, {next.Certificate, renewed}} {
		for _, n := range nodes {
			pair := step.pairs[n.ID()]
			ok(t, n.SetCredentials(credentialsOf(step.authorities, pair)))
			ok(t, p.Send(ctx, fmt.Append(nil, len(want))))
			want = append(want, fmt.Sprint("ams: ", len(want)))
			in.await(t, want...)
			eventually(t, "the others to see it", func() bool {
				return !slices.ContainsFunc(nodes, func(other *tested) bool {
					return other != n && !other.identity(n.ID()).leaf.Equal(must(parseCertificate(pair.Certificate)))
				})
			})
		}
	}
	for _, n := range nodes {
		if events := n.seen(); strings.Contains(events, "lost") || strings.Contains(events, "unreachable") || !slices.Equal(p.Consumers(), first) {
			t.Errorf("%s saw %s", n.ID(), events)
		}
	}
	old.Certificate, old.pairs["late"] = both, must(Issue(old.KeyPair, "late", time.Hour))
	old.start(Config{ID: "late"}, hub)
	eventually(t, "the old authority's end", func() bool { return hub.logged("unknown authority") })
}
