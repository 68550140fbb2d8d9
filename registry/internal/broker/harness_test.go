package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weirflow/weir/registry/internal/heldlog"
	"github.com/weirflow/weir/registry/internal/journal"
	"github.com/weirflow/weir/registry/internal/memlog"
	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/state"
)

const (
	epoch    = time.Minute
	failover = 10 * time.Minute // long, so that writes can be held across epochs
)

// rig is a broker on a log whose writes can be held, under a fake clock.
type rig struct {
	*Broker
	t       *testing.T
	log     *heldlog.Conn
	stop    func()
	expired atomic.Int32
}

// scenario runs a test with one started broker.
func scenario(t *testing.T, test func(r *rig), options ...func(*Options)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := start(t, heldlog.To(memlog.New()), "first", options...)
		r.config(func(c *pb.Config) { c.SlotPrefix = "slot-" })
		test(r)
	})
}

func lastID(id uint32) func(*Options) { return func(o *Options) { o.Limits.LastID = id } }

func strictLeases(o *Options) { o.Limits.StrictLeases = true }

func start(t *testing.T, log *heldlog.Conn, name string, options ...func(*Options)) *rig {
	r := &rig{t: t, log: log}
	o := Options{
		Log: log, Name: name, Address: name + ":7070", Failover: failover,
		Limits:      state.Limits{Groups: []string{"one", "two"}, FirstID: 1, LastID: 1000, EpochMillis: epoch.Milliseconds()},
		MaxInFlight: 1000, MaxPending: 2000, SnapshotBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler),
		OnExpire: func(*pb.Node) { r.expired.Add(1) },
	}
	for _, option := range options {
		option(&o)
	}
	r.Broker = New(o)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() { r.Run(ctx); close(done) }()
	r.stop = func() { cancel(); <-done }
	t.Cleanup(r.stop)
	synctest.Wait()
	return r
}

// crash stops the broker, and loses all that it had not written.
func (r *rig) crash() {
	r.log.Hold()
	r.stop()
}

// restart starts a broker with the same name and options on the same log.
func (r *rig) restart(options ...func(*Options)) *rig {
	same := func(o *Options) { o.Limits, o.SnapshotBytes = r.opts.Limits, r.opts.SnapshotBytes }
	return start(r.t, heldlog.To(r.log.Log), r.opts.Name, append([]func(*Options){same}, options...)...)
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) release() {
	r.log.Release()
	synctest.Wait()
}

// future is a call in progress.
type future[T any] struct {
	done chan struct{}
	res  *T
	err  error
}

// begin makes a call, and returns once it has got as far as it can.
func begin[Req, Res any](r *rig, method func(context.Context, *Req) (*Res, error), req *Req) *future[Res] {
	f := &future[Res]{done: make(chan struct{})}
	go func() {
		f.res, f.err = method(r.t.Context(), req)
		close(f.done)
	}()
	synctest.Wait()
	return f
}

func (f *future[T]) answered() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

func (f *future[T]) waits(t *testing.T) *future[T] {
	t.Helper()
	if f.answered() {
		t.Fatalf("answered too soon: %v, %v", f.res, f.err)
	}
	return f
}

func (f *future[T]) ok(t *testing.T) *T {
	t.Helper()
	if !f.answered() || f.err != nil {
		t.Fatalf("answered: %v, error: %v", f.answered(), f.err)
	}
	return f.res
}

func (f *future[T]) refused(t *testing.T, want pb.Reason) {
	t.Helper()
	if !f.answered() || reasonOf(f.err) != want || f.res != nil {
		t.Fatalf("answered: %v, with %v, %v; want %v", f.answered(), f.res, f.err, want)
	}
}

func reasonOf(err error) pb.Reason {
	if r, ok := errors.AsType[*state.Refusal](err); ok {
		return r.Reason
	}
	return pb.Reason_REASON_UNSPECIFIED
}

type edit = func(*pb.Registration)

func site(s string) edit          { return func(r *pb.Registration) { r.Site = s } }
func instance(s string) edit      { return func(r *pb.Registration) { r.Instance = s } }
func groupTwo(r *pb.Registration) { r.Group = "two" }

func (r *rig) registering(name string, edits ...edit) *future[pb.RegisterResponse] {
	reg := &pb.Registration{Name: name, Group: "one", Host: name + ".example"}
	for _, e := range edits {
		e(reg)
	}
	return begin(r, r.Register, &pb.RegisterRequest{Registration: reg})
}

func (r *rig) register(name string, edits ...edit) *pb.Node {
	r.t.Helper()
	return r.registering(name, edits...).ok(r.t).GetNode()
}

func grant(n *pb.Node) *pb.Grant { return &pb.Grant{Id: n.GetId(), Generation: n.GetGeneration()} }

func (r *rig) extending(n *pb.Node) *future[pb.ExtendResponse] {
	return begin(r, r.Extend, &pb.ExtendRequest{Grant: grant(n)})
}

func (r *rig) shuttingDown(n *pb.Node) *future[pb.ShutdownResponse] {
	return begin(r, r.Shutdown, &pb.ShutdownRequest{Grant: grant(n)})
}

func (r *rig) resolving(id uint32) *future[pb.ResolveResponse] {
	return begin(r, r.Resolve, &pb.ResolveRequest{Id: id})
}

// config replaces the committed config with an edited one.
func (r *rig) config(change func(*pb.Config)) *future[pb.SetConfigResponse] {
	r.t.Helper()
	c := proto.CloneOf(begin(r, r.GetConfig, &pb.GetConfigRequest{}).ok(r.t).GetConfig())
	c.Revision = 0
	change(c)
	return begin(r, r.SetConfig, &pb.SetConfigRequest{Config: c})
}

func ban(first, last uint32) func(*pb.Config) {
	return func(c *pb.Config) { c.BannedIds = []*pb.IdRange{{First: first, Last: last}} }
}

// overWire returns a message as a caller would get it.
func overWire[M proto.Message](t *testing.T, m M) M {
	b, err := proto.Marshal(m)
	out := proto.CloneOf(m)
	if err = errors.Join(err, proto.Unmarshal(b, out)); err != nil {
		t.Error(err)
	}
	return out
}

func (r *rig) list(version uint64) *pb.Delta {
	r.t.Helper()
	return overWire(r.t, begin(r, r.List, &pb.ListRequest{Version: version}).ok(r.t).GetDelta())
}

// show writes nodes as id:name:slot, with the state if it is not active.
func show(nodes ...*pb.Node) string {
	var words []string
	for _, n := range nodes {
		suffix := map[pb.NodeState]string{state.Expired: ":expired", state.Removed: "removed"}[n.GetState()]
		words = append(words, fmt.Sprintf("%d:%s:%s%s", n.GetId(), n.GetRegistration().GetName(), n.GetSlot().GetName(), suffix))
	}
	return strings.Join(words, " ")
}

func (r *rig) is(want string, nodes ...*pb.Node) {
	r.t.Helper()
	equal(r.t, show(nodes...), want)
}

func (r *rig) lists(want string) {
	r.t.Helper()
	r.is(want, r.list(0).GetNodes()...)
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func (r *rig) records() int {
	first, records := r.log.Records()
	return int(first) + len(records)
}

// stored reads the log afresh.
func (r *rig) stored() *state.State {
	replica := journal.NewReplica()
	first, records := r.log.Records()
	for i, data := range records {
		record, _ := journal.Decode(data) // a foreign record is nil
		replica.Read(first+int64(i), record)
	}
	return replica.State
}

// agrees checks that the dirty state, the committed state and the log are equal.
func (r *rig) agrees() {
	r.t.Helper()
	sorted := func(s *state.State) *pb.Snapshot {
		snap := s.Snapshot()
		slices.SortFunc(snap.Nodes, func(a, b *pb.Node) int { return cmp.Compare(a.Id, b.Id) })
		return snap
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	dirty, committed, stored := sorted(r.dirty), sorted(r.replica.State), sorted(r.stored())
	if !proto.Equal(dirty, committed) || !proto.Equal(committed, stored) {
		r.t.Fatalf("dirty     %v\ncommitted %v\nstored    %v", dirty, committed, stored)
	}
}

// subscriber is one caller of Watch.
type subscriber struct {
	requests chan *pb.WatchRequest
	pushes   chan *pb.WatchResponse
	hangUp   func()
}

func (r *rig) subscriber() *subscriber {
	ctx, cancel := context.WithCancel(r.t.Context())
	s := &subscriber{make(chan *pb.WatchRequest), make(chan *pb.WatchResponse, 1000), cancel}
	go func() {
		_ = r.Watch(ctx, s.requests, func(res *pb.WatchResponse) error {
			s.pushes <- overWire(r.t, res)
			return nil
		})
	}()
	return s
}

// ask sends a request, unless it is nil, and returns all that has been pushed.
func (s *subscriber) ask(req *pb.WatchRequest) (pushes []*pb.WatchResponse) {
	if req != nil {
		s.requests <- req
	}
	pass(100 * time.Millisecond)
	for len(s.pushes) > 0 {
		pushes = append(pushes, <-s.pushes)
	}
	return pushes
}
