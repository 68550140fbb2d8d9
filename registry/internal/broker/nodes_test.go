package broker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirflow/weir/registry/internal/pb"
)

const (
	invalid     = pb.Reason_REASON_INVALID
	notFound    = pb.Reason_REASON_NOT_FOUND
	banned      = pb.Reason_REASON_BANNED
	noFreeID    = pb.Reason_REASON_NO_FREE_ID
	nameInUse   = pb.Reason_REASON_NAME_IN_USE
	unreachable = pb.Reason_REASON_UNAVAILABLE
)

func TestRegisterTakesTheLowestIDAndIsIdempotent(t *testing.T) {
	scenario(t, func(r *rig) {
		equal(r.t, r.list(0).GetVersion(), 1)
		r.is("1:a:slot-0 2:b:slot-1 3:c:slot-2", r.register("a"), r.register("b"), r.register("c"))
		records := r.records()
		r.is("3:c:slot-2 2:b:slot-1 1:a:slot-0", r.register("c"), r.register("b"), r.register("a"))
		equal(r.t, r.list(0).GetVersion(), 4)
		equal(r.t, r.records(), records)
	})
}

func TestUnrenewedNodeExpiresAndIsRemoved(t *testing.T) {
	scenario(t, func(r *rig) {
		a := r.register("a")
		pass(epoch)
		r.lists("1:a:slot-0")
		r.resolving(1).ok(r.t)
		equal(r.t, r.expired.Load(), 0)
		pass(epoch)
		r.lists("1:a:slot-0:expired")
		r.extending(a).refused(r.t, notFound)
		r.shuttingDown(a).refused(r.t, notFound)
		r.resolving(1).refused(r.t, notFound)
		pass(epoch)
		r.lists("")
		r.extending(a).refused(r.t, notFound)
		equal(r.t, r.list(0).GetEpoch().GetId(), 4)
		equal(r.t, r.expired.Load(), 1)
	})
}

func TestExtendRunsToTheEndOfTheNextEpoch(t *testing.T) {
	scenario(t, func(r *rig) {
		a := r.register("a")
		for leases := uint64(2); leases < 6; leases++ {
			pass(epoch)
			res := r.extending(a).ok(r.t)
			equal(r.t, res.GetNode().GetDeadline(), res.GetEpoch().GetNextEnd())
			equal(r.t, res.GetNode().GetLeases(), leases)
		}
		pass(epoch)
		equal(r.t, r.register("a").GetLeases(), 6)
	})
}

func TestIDIsReusedOnlyAfterRemoval(t *testing.T) {
	scenario(t, func(r *rig) {
		a := r.register("a")
		pass(2 * epoch)
		r.registering("b").refused(r.t, noFreeID)
		pass(epoch)
		r.is("1:b:slot-0", r.register("b"))
		r.extending(a).refused(r.t, notFound) // the same id, but an old generation
		r.shuttingDown(a).refused(r.t, notFound)
	}, lastID(1))
}

func TestExpiredNameGetsANewID(t *testing.T) {
	scenario(t, func(r *rig) {
		r.register("a")
		pass(2 * epoch)
		r.register("a")
		r.lists("1:a:slot-0:expired 2:a:slot-1")
		pass(epoch)
		r.is("2:a:slot-1", r.register("a"))
	})
}

func TestSiteAndHostCannotChange(t *testing.T) {
	scenario(t, func(r *rig) {
		r.register("a")
		r.register("a", site("x"))
		r.registering("a", site("y")).refused(r.t, invalid)
		r.registering("a", site("x"), func(reg *pb.Registration) { reg.Host = "other" }).refused(r.t, invalid)
		equal(r.t, r.register("a").GetRegistration().GetSite(), "x")
		r.registering("b", func(reg *pb.Registration) { reg.Group = "three" }).refused(r.t, invalid)
	})
}

func TestFixedNodeStaysFixed(t *testing.T) {
	scenario(t, func(r *rig) {
		r.register("a")
		r.register("a", func(reg *pb.Registration) { reg.Fixed = true })
		a := r.register("a")
		pass(5 * epoch)
		r.lists("1:a:slot-0")
		records := r.records()
		equal(r.t, r.extending(a).ok(r.t).GetNode().GetDeadline(), 0)
		equal(r.t, r.resolving(1).ok(r.t).GetNode().GetDeadline(), 0)
		equal(r.t, r.records(), records)
	})
}

func TestBannedIDs(t *testing.T) {
	scenario(t, func(r *rig) {
		a := r.register("a")
		r.config(ban(1, 2)).ok(r.t)
		r.extending(a).refused(r.t, banned)
		r.registering("a").refused(r.t, banned)
		r.resolving(1).ok(r.t) // until its lease ends
		pass(3 * epoch)
		r.is("3:b:slot-0", r.register("b"))
		r.config(func(c *pb.Config) { c.BannedIds = nil }).ok(r.t)
		r.is("1:c:slot-1 2:d:slot-2", r.register("c"), r.register("d"))
	})
}

func TestBannedNameStaysOutAfterItsLease(t *testing.T) {
	scenario(t, func(r *rig) {
		a := r.register("a")
		r.config(func(c *pb.Config) { c.BannedNames = []string{"z", "a"} }).ok(r.t)
		r.extending(a).refused(r.t, banned)
		r.crash()
		pass(3 * epoch)
		r = r.restart()
		r.lists("")
		r.registering("a").refused(r.t, banned)
	})
}

func TestShutdownFreesOnlyTheSlot(t *testing.T) {
	scenario(t, func(r *rig) {
		a := r.register("a")
		r.shuttingDown(a).ok(r.t)
		r.shuttingDown(a).ok(r.t)
		r.lists("1:a:")
		r.is("2:b:slot-0 1:a:slot-1", r.register("b"), r.register("a"))
		r.shuttingDown(a).refused(r.t, notFound) // a late copy must not free the new slot
	})
}

func TestMoveToAnotherGroup(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config(func(c *pb.Config) { c.SlotPrefix = "" }).ok(r.t)
		r.register("a")
		r.register("b", groupTwo)
		r.is("1:a:two-1 3:c:one-0", r.register("a", groupTwo), r.register("c"))
	})
}

func TestEpochLengthChangesOnlyAfterTheNextEpoch(t *testing.T) {
	scenario(t, func(r *rig) {
		before := r.list(0).GetEpoch()
		r.config(func(c *pb.Config) { c.EpochMillis = 5000 }).ok(r.t)
		equal(r.t, r.list(0).GetEpoch().String(), before.String())
		pass(epoch)
		after := r.list(0).GetEpoch()
		equal(r.t, after.GetEnd(), before.GetNextEnd())
		equal(r.t, after.GetNextEnd()-after.GetEnd(), 5000)
	})
}

func TestConfigWritesOnlyChangesAndDetectsRaces(t *testing.T) {
	scenario(t, func(r *rig) {
		records := r.records()
		revision := r.config(func(*pb.Config) {}).ok(r.t).GetConfig().GetRevision()
		equal(r.t, r.records(), records)
		r.config(func(c *pb.Config) { c.Revision, c.SlotPrefix = revision, "x" }).ok(r.t)
		r.config(func(c *pb.Config) { c.Revision, c.SlotPrefix = revision, "y" }).refused(r.t, pb.Reason_REASON_CONFLICT)
		r.config(ban(2, 1)).refused(r.t, invalid)
		r.config(func(c *pb.Config) { c.EpochMillis = 0 }).refused(r.t, invalid)
	})
}

func TestStrictLeasesRunOutWhileDown(t *testing.T) {
	scenario(t, func(r *rig) {
		r.register("a")
		version := r.list(0).GetVersion()
		r.stop()
		pass(2 * epoch)
		r = r.restart()
		r.lists("1:a:slot-0:expired")
		equal(r.t, r.list(0).GetVersion(), version+2)
		r.stop()
		pass(epoch)
		r = r.restart()
		r.lists("")
		equal(r.t, r.list(0).GetVersion(), version+3)
		equal(r.t, r.list(0).GetEpoch().GetId(), 4)
	}, strictLeases)
}

func TestNewLeaderExtendsEveryLease(t *testing.T) {
	scenario(t, func(r *rig) {
		r.register("gone")
		pass(2 * epoch)
		a := r.register("a")
		r.crash()
		time.Sleep(1000*epoch - time.Second) // the crash took one
		r = r.restart()
		equal(r.t, r.list(0).GetEpoch().GetId(), 1003)
		pass(epoch)
		r.lists("2:a:slot-1")
		r.extending(a).ok(r.t)
		r.agrees()
	})
}

func TestLoadAppliesNewLimits(t *testing.T) {
	scenario(t, func(r *rig) {
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			r.register(name)
		}
		r.stop()
		r = r.restart(func(o *Options) { o.Limits.FirstID, o.Limits.LastID = 4, 4 })
		r.lists("1:a:slot-0 2:b:slot-1 3:c:slot-2 4:d:slot-3")
		r.is("2:b:slot-1", r.register("b"))
		pass(3 * epoch)
		r.is("4:f:slot-0", r.register("f"))
		r.registering("g").refused(r.t, noFreeID)
	})
}

// attach opens a node's stream, and returns what it carries and how to close it.
func (r *rig) attach(n *pb.Node) (chan *pb.AttachResponse, func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	news := make(chan *pb.AttachResponse, 100)
	go func() {
		defer close(news)
		_ = r.Attach(ctx, grant(n), func(res *pb.AttachResponse) error { news <- res; return nil })
	}()
	synctest.Wait()
	return news, func() { cancel(); synctest.Wait() }
}

func TestSuccessorKeepsTheSlotOnceTheHolderIsGone(t *testing.T) {
	scenario(t, func(r *rig) {
		old := r.register("a", instance("1"), site("x"))
		_, hangUp := r.attach(old)
		r.registering("a", instance("2")).refused(r.t, nameInUse)
		hangUp()
		r.is("1:a:slot-0", r.register("a", instance("2"), site("y"), func(reg *pb.Registration) { reg.Address = "new" }))
		r.extending(old).refused(r.t, notFound)
		begin(r, r.Register, &pb.RegisterRequest{Registration: old.GetRegistration(), Rejoin: true}).refused(r.t, nameInUse)
	})
}

func TestSettingsReachAttachedNodesOnlyOnceDurable(t *testing.T) {
	scenario(t, func(r *rig) {
		a := r.register("a")
		news, _ := r.attach(a)
		equal(r.t, (<-news).GetSettings().GetVersion(), 0)
		r.log.Hold()
		push := begin(r, r.PushSettings, &pb.PushSettingsRequest{Document: []byte("x")}).waits(r.t)
		equal(r.t, len(news), 0)

		// A report under an obsolete grant is answered at once, and ignored.
		report := &pb.UpdateSubscriptionRequest{Grant: &pb.Grant{Id: 1, Generation: 99}, Subscription: &pb.Subscription{Version: 7}}
		begin(r, r.UpdateSubscription, report).ok(r.t)
		r.release()
		equal(r.t, push.ok(r.t).GetVersion(), 1)
		equal(r.t, string((<-news).GetSettings().GetDocument()), "x")
		equal(r.t, r.list(0).GetNodes()[0].GetSubscription().GetVersion(), 0)

		begin(r, r.UpdateSubscription, &pb.UpdateSubscriptionRequest{Grant: grant(a), Subscription: &pb.Subscription{Version: 1}}).ok(r.t)
		equal(r.t, begin(r, r.PushSettings, &pb.PushSettingsRequest{Document: []byte("x")}).ok(r.t).GetVersion(), 1)
		r.crash()
		equal(r.t, r.restart().list(0).GetNodes()[0].GetSubscription().GetVersion(), 1)
	})
}
