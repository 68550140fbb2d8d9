package broker

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/state"
)

func TestListReturnsADeltaOrTheFullList(t *testing.T) {
	scenario(t, func(r *rig) {
		r.register("a")
		lastEpoch := r.list(0).GetVersion()
		pass(epoch)
		r.register("b")
		older := r.list(0).GetVersion()
		r.register("c")
		for version, want := range map[uint64]string{
			older + 1: "false ",
			older:     "false 3:c:slot-2",
			lastEpoch: "true 1:a:slot-0 2:b:slot-1 3:c:slot-2",
			older + 9: "true 1:a:slot-0 2:b:slot-1 3:c:slot-2",
		} {
			d := r.list(version)
			equal(r.t, fmt.Sprint(d.GetFull(), " ", show(d.GetNodes()...)), want)
		}
	})
}

func TestListWaitsForAnEpochToCommit(t *testing.T) {
	scenario(t, func(r *rig) {
		list := begin(r, r.List, &pb.ListRequest{MinEpoch: 2}).waits(r.t)
		r.log.Hold()
		pass(epoch)
		list.waits(r.t)
		r.release()
		equal(r.t, list.ok(r.t).GetDelta().GetEpoch().GetId(), 2)
	})
}

type cache struct {
	version uint64
	nodes   map[uint32]*pb.Node
}

func (c *cache) apply(pushes []*pb.WatchResponse) {
	for _, push := range pushes {
		if c.version = push.GetDelta().GetVersion(); push.GetDelta().GetFull() {
			c.nodes = map[uint32]*pb.Node{}
		}
		for _, n := range push.GetDelta().GetNodes() {
			if c.nodes[n.GetId()] = n; n.GetState() == state.Removed {
				delete(c.nodes, n.GetId())
			}
		}
	}
}

func (c *cache) String() string {
	var nodes []*pb.Node
	for _, id := range slices.Sorted(maps.Keys(c.nodes)) {
		nodes = append(nodes, c.nodes[id])
	}
	return show(nodes...)
}

func TestDeltasSurviveReuseAndRestart(t *testing.T) {
	scenario(t, func(r *rig) {
		r.register("a")
		r.register("b")
		c, s := &cache{}, r.subscriber()
		c.apply(s.ask(&pb.WatchRequest{Sequence: 1}))
		r.register("c")
		c.apply(s.ask(nil))
		equal(r.t, c.String(), "1:a:slot-0 2:b:slot-1 3:c:slot-2")
		s.hangUp()

		pass(3 * epoch)
		r.register("d")
		r.crash()
		r = r.restart()
		pushes := r.subscriber().ask(&pb.WatchRequest{Sequence: 1, Version: c.version})
		r.is("2::removed 3::removed 1:d:slot-0", pushes[0].GetDelta().GetNodes()...)
		c.apply(pushes)
		r.lists(c.String())
	}, func(o *Options) { o.SnapshotBytes = 1 })
}

func TestSubscriberAheadOfTheRegistryIsReset(t *testing.T) {
	scenario(t, func(r *rig) {
		r.register("a")
		c := &cache{nodes: map[uint32]*pb.Node{9: {Id: 9}}}
		c.apply(r.subscriber().ask(&pb.WatchRequest{Version: 99}))
		equal(r.t, c.String(), "1:a:slot-0")
	})
}

func TestSequenceNumbersAndSync(t *testing.T) {
	scenario(t, func(r *rig) {
		s := r.subscriber()
		equal(r.t, s.ask(&pb.WatchRequest{Sequence: 2})[0].GetSequence(), 2)
		equal(r.t, len(s.ask(&pb.WatchRequest{Sequence: 1})), 0)
		equal(r.t, len(s.ask(&pb.WatchRequest{Sequence: 2})), 0)
		equal(r.t, s.ask(&pb.WatchRequest{Sequence: 3})[0].GetSequence(), 3)
		equal(r.t, len(s.ask(&pb.WatchRequest{Sequence: 2, Sync: true})), 0)

		// No time passes here, so the first change is pushed and the rest wait their turn and merge.
		for _, name := range []string{"a", "b", "c", "d"} {
			r.register(name)
		}
		pushes := s.ask(&pb.WatchRequest{Sequence: 3, Sync: true})
		var seen []string
		for _, p := range pushes {
			seen = append(seen, fmt.Sprint(p.GetSequence(), p.GetSynced(), len(p.GetDelta().GetNodes())))
		}
		equal(r.t, fmt.Sprint(seen), "[3 false 1 3 false 3 3 true 0]")
	})
}
