package store

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/overlay/internal/channel"
)

// rig joins the master "m" to clones named "0", "1" and so on.
type rig struct {
	master   *Master
	clones   []*Clone
	rng      *rand.Rand
	now      time.Time
	saved    []Change
	cut      bool // no message gets through
	failing  bool // the backend refuses
	seen     map[string][]string
	verdicts map[uint64]error
}

func newRig(clones int) *rig {
	r := &rig{rng: rand.New(rand.NewPCG(1, 1)), now: time.Unix(1000, 0), seen: map[string][]string{}, verdicts: map[uint64]error{}}
	r.restart()
	for i := range clones {
		r.clones = append(r.clones, NewClone(fmt.Sprint(i), 0, r.rng))
		r.clones[i].Follow("m")
	}
	return r
}

func (r *rig) restart() { r.master = NewMaster("m", r.saved, r.rng) }

func (r *rig) note(from string, out Output) {
	for _, c := range out.Changes {
		r.seen[from] = append(r.seen[from], strings.TrimSpace(fmt.Sprintf("%v %s %.20v", c.Kind, c.Key, c.Value.Any())))
	}
	for _, v := range out.Verdicts {
		r.verdicts[v.ID] = v.Err
	}
	for _, s := range out.Sends {
		for _, to := range s.To {
			if !r.cut && to == "m" {
				r.master.Receive(from, s.Message)
			} else if !r.cut {
				r.clones[to[0]-'0'].Receive(from, s.Message)
			}
		}
	}
}

func (r *rig) run(ticks int) {
	for range ticks {
		r.now = r.now.Add(100 * time.Millisecond)
		r.master.Tick()
		if plan := r.master.Plan(r.now); plan != nil {
			if r.master.Commit(plan, !r.failing); !r.failing {
				r.saved = append(r.saved, plan.Changes...)
			}
		}
		r.note("m", r.master.Drain())
		for _, c := range r.clones {
			c.Tick()
			r.note(c.self, c.Drain())
		}
	}
}

// expect checks and forgets what a copy has reported, and that all copies are equal and idle.
func (r *rig) expect(t *testing.T, at string, want ...string) {
	t.Helper()
	if !slices.Equal(r.seen[at], want) {
		t.Errorf("%s saw %q, want %q", at, r.seen[at], want)
	}
	delete(r.seen, at)
	for _, c := range r.clones {
		same := slices.EqualFunc(c.Snapshot(), r.master.Snapshot(), func(a, b Change) bool { return a.Key == b.Key && a.Value.Equal(b.Value) })
		if !same || !c.Idle() || !r.master.Idle() {
			t.Errorf("clone %s: equal %v, idle %v; master idle %v", c.self, same, c.Idle(), r.master.Idle())
		}
	}
}

func put(key, text string) Write { return Write{Key: key, Value: NewText(text)} }

func TestClonesQueueWritesUntilTheMasterIsReachable(t *testing.T) {
	r := newRig(2)
	r.cut = true
	r.clones[0].Write(put("k", "a"))
	r.clones[0].Write(Write{Op: Add, Key: "k", Value: NewText("b")})
	r.clones[0].Write(Write{ID: 1, Op: PutUnique, Key: "lock", Value: NewText("0")})
	r.clones[1].Write(Write{ID: 2, Op: PutUnique, Key: "lock", Value: NewText("1")})
	r.run(2 * channel.TimeoutTicks)
	if _, found := r.clones[0].Get("k"); found || r.clones[0].Ready() || len(r.verdicts) > 0 {
		t.Fatal("a clone acted without its master")
	}
	r.cut = false
	r.run(10)
	for _, at := range []string{"m", "0", "1"} {
		r.expect(t, at, "insert k a", "update k ab", "insert lock 0")
	}
	if err, answered := r.verdicts[1]; !answered || err != nil || !errors.Is(r.verdicts[2], ErrExists) {
		t.Errorf("verdicts: %v", r.verdicts)
	}
}

func TestExpiry(t *testing.T) {
	r := newRig(1)
	r.clones[0].Write(Write{Key: "a", TTL: 3 * time.Second})
	r.clones[0].Write(Write{Key: "b", TTL: 3 * time.Second})
	r.clones[0].Write(put("b", "stays"))
	r.run(10)
	r.restart() // the deadline must survive this
	r.run(15)
	if _, found := r.master.Get("a"); !found {
		t.Error("it expired early")
	}
	r.run(30)
	for _, at := range []string{"m", "0"} {
		r.expect(t, at, "insert a", "insert b", "update b stays", "expire a")
	}
}

func TestCloneAttachesAgainAndReportsTheDifference(t *testing.T) {
	r := newRig(1)
	for _, key := range []string{"changed", "erased", "same"} {
		r.master.Write(put(key, "1"))
	}
	r.run(10)
	r.expect(t, "0", "insert changed 1", "insert erased 1", "insert same 1")

	// The master gives the clone up, so its next ACK draws a retransmit-failed.
	r.cut = true
	r.clones[0].Write(Write{ID: 1, Key: "lost"})
	r.master.updates.Drop(r.master.clones["0"].updates)
	for _, w := range []Write{put("changed", "2"), put("changed", "3"), {Op: Erase, Key: "erased"}, put("new", "1")} {
		r.master.Write(w)
	}
	r.run(3)
	r.cut = false
	r.run(15)
	r.expect(t, "0", "erase erased", "update changed 3", "insert new 1")
	if !errors.Is(r.verdicts[1], ErrUncertain) {
		t.Errorf("the write in flight got %v", r.verdicts[1])
	}

	r.restart()
	r.master.Write(put("new", "2"))
	r.run(15)
	r.expect(t, "0", "update new 2")
}

func TestSnapshotLargerThanTheWindow(t *testing.T) {
	r := newRig(1)
	r.cut = true
	for i := range 30 {
		r.master.Write(put(fmt.Sprint(i), strings.Repeat("x", 400<<10)))
	}
	r.run(1)
	r.cut = false
	r.run(20)
	if got := len(r.clones[0].Keys()); got != 30 {
		t.Errorf("the clone has %d keys", got)
	}
}

func TestMasterHidesAnUnsavedWrite(t *testing.T) {
	r := newRig(1)
	r.master.Write(Write{Key: "brief", TTL: time.Second})
	r.run(5)
	r.failing = true
	r.clones[0].Write(Write{ID: 1, Key: "k"})
	r.run(20)
	r.expect(t, "0", "insert brief")
	if !errors.Is(r.verdicts[1], ErrBackend) {
		t.Errorf("verdict: %v", r.verdicts[1])
	}
	r.failing = false
	r.run(3)
	r.expect(t, "0", "expire brief")
}

func TestOperations(t *testing.T) {
	fields := func(pairs ...string) Value {
		m := map[string]string{}
		for _, pair := range pairs {
			m[pair[:1]] = pair[1:]
		}
		return NewMap(m)
	}
	half := NewText(strings.Repeat("x", MaxValue/2+1))
	for _, tc := range []struct {
		start   any // a Value, or nil for a missing key
		op      Op
		operand Value
		want    any // a Value, an error, or nil for a missing key
	}{
		{NewCounter(2), Add, NewCounter(3), NewCounter(5)},
		{NewCounter(2), Subtract, NewCounter(3), NewCounter(-1)},
		{NewCounter(2), Add, NewCounter(0), NewCounter(2)},
		{NewCounter(math.MaxInt64), Add, NewCounter(1), ErrTooLarge},
		{NewCounter(0), Subtract, NewCounter(math.MinInt64), ErrTooLarge},
		{NewText("ab"), Add, NewText("c"), NewText("abc")},
		{NewText("abc"), Subtract, NewText("bc"), NewText("a")},
		{NewSet("b", "a"), Add, NewSet("c", "a"), NewSet("a", "b", "c")},
		{NewSet("a", "b"), Subtract, NewSet("a", "z"), NewSet("b")},
		{NewList("b", "a"), Add, NewList("b"), NewList("b", "a", "b")},
		{NewList("b", "a", "b"), Subtract, NewList("b"), NewList("a")},
		{fields("a1", "b1"), Add, fields("b2"), fields("a1", "b2")},
		{fields("a1", "b1"), Subtract, NewSet("a"), fields("b1")},
		{NewText("a"), Add, NewCounter(1), ErrKind},
		{half, Add, half, ErrTooLarge},
		{nil, Put, NewText(strings.Repeat("x", MaxValue)), ErrTooLarge},
		{nil, Add, NewCounter(1), NewCounter(1)},
		{nil, Subtract, NewCounter(1), nil},
		{nil, Erase, Value{}, nil},
		{NewText("a"), Clear, Value{}, nil},
	} {
		r := newRig(1)
		if start, exists := tc.start.(Value); exists {
			r.clones[0].Write(Write{Key: "k", Value: start})
		}
		r.clones[0].Write(Write{ID: 1, Op: tc.op, Key: "k", Value: tc.operand})
		r.run(10)
		got, found := r.clones[0].Get("k")
		wantErr, _ := tc.want.(error)
		want, exists := tc.want.(Value)
		if err, answered := r.verdicts[1]; !answered || !errors.Is(err, wantErr) || err == nil && (found != exists || !got.Equal(want)) {
			t.Errorf("%.40v, op %d with %.40v: got %.40v, %v", tc.start, tc.op, tc.operand.Any(), got.Any(), err)
		}
	}
}

func FuzzEvents(f *testing.F) {
	f.Add(Change{Key: "k", Value: NewMap(map[string]string{"a": "b"}), Expires: time.UnixMilli(5)}.Append([]byte{eventChanges}))
	f.Add(Write{1, Add, "k", NewSet("a"), time.Second}.append(nil))
	f.Add([]byte{eventVerdict, 1, 2})
	f.Fuzz(func(t *testing.T, b []byte) {
		r := newRig(1)
		r.run(5)
		r.clones[0].writes.Send(b, r.clones[0].writer)
		r.master.updates.Send(b, r.master.updates.Sessions()...)
		r.run(15)
		if !r.clones[0].Idle() {
			t.Error("the clone did not recover")
		}
	})
}
