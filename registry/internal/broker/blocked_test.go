package broker

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/weirflow/weir/registry/internal/heldlog"
	"github.com/weirflow/weir/registry/internal/pb"
)

func TestBlockedRegistrationIsInvisible(t *testing.T) {
	scenario(t, func(r *rig) {
		s := r.subscriber()
		s.ask(&pb.WatchRequest{})
		r.log.Hold()
		a := r.registering("a").waits(r.t)
		r.lists("")
		r.resolving(1).refused(r.t, notFound)
		equal(r.t, len(s.ask(nil)), 0)
		r.release()
		r.is("1:a:slot-0", a.ok(r.t).GetNode())
		r.lists("1:a:slot-0")
		equal(r.t, len(s.ask(nil)), 1)
	})
}

func TestBlockedRepliesComeInOrder(t *testing.T) {
	scenario(t, func(r *rig) {
		r.log.Hold()
		calls := []*future[pb.RegisterResponse]{r.registering("a"), r.registering("b"), r.registering("b", site("x"))}
		for i, want := range []string{"1:a:slot-0 ", "2:b:slot-1 ", "2:b:slot-1 x"} {
			for _, later := range calls[i:] {
				later.waits(r.t)
			}
			r.log.Step(true, nil)
			synctest.Wait()
			n := calls[i].ok(r.t).GetNode()
			equal(r.t, show(n)+" "+n.GetRegistration().GetSite(), want)
		}
	})
}

func TestBlockedSlotsFollowTheDirtyState(t *testing.T) {
	scenario(t, func(r *rig) {
		r.log.Hold()
		calls := []*future[pb.RegisterResponse]{r.registering("a"), r.registering("b"), r.registering("b", groupTwo), r.registering("c")}
		shutdown := r.shuttingDown(&pb.Node{Id: 3, Generation: 5}).waits(r.t)
		calls = append(calls, r.registering("d"))
		r.release()
		shutdown.ok(r.t)
		for i, want := range []string{"slot-0", "slot-1", "slot-0", "slot-1", "slot-1"} {
			equal(r.t, calls[i].ok(r.t).GetNode().GetSlot().GetName(), want)
		}
		r.agrees()
	})
}

func TestBlockedBansApplyToTheNextTransaction(t *testing.T) {
	scenario(t, func(r *rig) {
		r.log.Hold()
		r.config(ban(1, 5)).waits(r.t)
		a := r.registering("a").waits(r.t)
		r.config(ban(1, 4)).waits(r.t)
		b := r.registering("b").waits(r.t)
		r.release()
		a.refused(r.t, noFreeID)
		r.is("5:b:slot-0", b.ok(r.t).GetNode())
	}, lastID(5))
}

func TestBlockedEpochFreesAnID(t *testing.T) {
	scenario(t, func(r *rig) {
		r.register("a")
		pass(2 * epoch)
		r.log.Hold()
		pass(epoch)
		b := r.registering("b").waits(r.t)
		r.lists("1:a:slot-0:expired")
		r.release()
		r.is("1:b:slot-0", b.ok(r.t).GetNode())
		r.lists("1:b:slot-0")
	}, lastID(1))
}

func TestBlockedExtendOutlivesTheEpoch(t *testing.T) {
	scenario(t, func(r *rig) {
		a := r.register("a")
		pass(epoch)
		r.log.Hold()
		extend := r.extending(a).waits(r.t)
		pass(epoch)
		r.resolving(1).refused(r.t, notFound) // the committed deadline has passed
		r.release()
		equal(r.t, extend.ok(r.t).GetEpoch().GetId(), 2)
		equal(r.t, r.list(0).GetEpoch().GetId(), 3)
		r.lists("1:a:slot-0")
	})
}

func TestBlockedLoadHoldsRequests(t *testing.T) {
	scenario(t, func(r *rig) {
		a := r.register("a")
		r.stop()
		pass(epoch)
		log := heldlog.To(r.log.Log)
		log.Hold()
		r = start(r.t, log, "first")
		extend := r.extending(a).waits(r.t)
		list := begin(r, r.List, &pb.ListRequest{}).waits(r.t)
		log.Step(true, nil) // the claim, but not the load
		synctest.Wait()
		extend.waits(r.t)
		list.waits(r.t)
		r.release()
		equal(r.t, extend.ok(r.t).GetEpoch().GetId(), 2)
		list.ok(r.t)
	})
}

func TestBlockedRegistrationIsLostInACrash(t *testing.T) {
	scenario(t, func(r *rig) {
		r.log.Hold()
		lost, repeat := r.registering("lost").waits(r.t), r.registering("lost").waits(r.t)
		r.crash()
		lost.refused(r.t, unreachable)
		repeat.refused(r.t, unreachable)
		r = r.restart()
		r.is("1:a:slot-0", r.register("a"))
		r.agrees()
	})
}

func TestExtendSkipsTheWriteForAFullLeaseWithNothingPending(t *testing.T) {
	scenario(t, func(r *rig) {
		a, b := r.register("a"), r.register("b")
		r.log.Hold()
		r.shuttingDown(b).waits(r.t)
		r.extending(a).ok(r.t)
		r.extending(b).waits(r.t)
		r.config(ban(1, 1)).waits(r.t)
		extend := r.extending(a).waits(r.t)
		r.release()
		extend.refused(r.t, banned)
	})
}

func TestCommitsAreGrouped(t *testing.T) {
	for inFlight, want := range map[int]int{1000: window + 1, 1: 200} {
		scenario(t, func(r *rig) {
			before := r.records()
			r.log.Hold()
			for i := range 200 {
				r.registering(fmt.Sprint(i)).waits(r.t)
			}
			r.release()
			equal(r.t, len(r.list(0).GetNodes()), 200)
			equal(r.t, r.records()-before, want)
		}, func(o *Options) { o.MaxInFlight = inFlight })
	}
}

func TestOverloadIsRefusedAndChangesNothing(t *testing.T) {
	scenario(t, func(r *rig) {
		r.log.Hold()
		for _, name := range []string{"a", "b", "c"} {
			r.registering(name).waits(r.t)
		}
		r.registering("d").refused(r.t, pb.Reason_REASON_OVERLOADED)
		r.release()
		r.lists("1:a:slot-0 2:b:slot-1 3:c:slot-2")
		r.register("d")
	}, func(o *Options) { o.MaxInFlight, o.MaxPending = 2, 3 })
}

func TestFailedWriteFailsAllPendingAndReloads(t *testing.T) {
	// If the failed write is lost, the one behind it must not count either.
	for arrives, want := range map[bool]string{false: "1:c:slot-0", true: "1:a:slot-0 2:b:slot-1 3:c:slot-2"} {
		scenario(t, func(r *rig) {
			r.log.Hold()
			a, b := r.registering("a"), r.registering("b")
			r.log.Step(arrives, errors.New("disk full"))
			r.release()
			if !arrives {
				a.refused(r.t, unreachable)
				b.refused(r.t, unreachable)
			}
			pass(retryAfter)
			r.register("c")
			r.lists(want)
			equal(r.t, r.Status().Term, 2)
			r.agrees()
		})
	}
}

func TestStalledWriteFailsInTime(t *testing.T) {
	scenario(t, func(r *rig) {
		r.log.Hold()
		a := r.registering("a")
		pass(2*failover + epoch)
		a.refused(r.t, unreachable)
		r.release()
		pass(failover)
		r.register("b")
		r.agrees()
	})
}
