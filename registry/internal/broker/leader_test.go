package broker

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirflow/weir/registry/internal/heldlog"
	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/state"
)

func TestStandbyNamesTheLeaderAndTakesOverAfterSilence(t *testing.T) {
	scenario(t, func(r *rig) {
		second := start(r.t, heldlog.To(r.log.Log), "second")
		pass(3 * failover)
		refusal, _ := errors.AsType[*state.Refusal](second.registering("a").err)
		equal(r.t, refusal.Leader, "first:7070")
		r.register("a")
		r.crash()
		pass(failover - 2*time.Second)
		equal(r.t, second.Status().Leading, false)
		pass(2 * time.Second)
		second.lists("1:a:slot-0")
	})
}

func TestStoppedLeaderHandsOverAtOnce(t *testing.T) {
	scenario(t, func(r *rig) {
		second, third := start(r.t, heldlog.To(r.log.Log), "second"), start(r.t, heldlog.To(r.log.Log), "third")
		r.stop()
		synctest.Wait()
		if second.Status().Leading == third.Status().Leading {
			r.t.Fatalf("want one leader, got %+v and %+v", second.Status(), third.Status())
		}
	})
}

func TestOldLeaderIsFenced(t *testing.T) {
	scenario(t, func(r *rig) {
		second := start(r.t, heldlog.To(r.log.Log), "second")
		r.log.Hold()
		late := r.registering("late")
		pass(failover * 95 / 100)
		begin(r, r.List, &pb.ListRequest{}).waits(r.t) // its reads stop before anyone can take over
		pass(failover / 10)
		second.register("a")
		r.release()
		late.refused(r.t, unreachable)
		second.lists("1:a:slot-0")
		second.agrees()
		equal(r.t, r.Status().Leading, false)
	})
}

func TestLateClaimCannotDeposeALiveLeader(t *testing.T) {
	scenario(t, func(r *rig) {
		second := start(r.t, heldlog.To(r.log.Log), "second")
		second.log.Hold()
		r.log.Hold()
		pass(failover)
		r.release()
		second.release()
		equal(r.t, r.Status().Term, 1)
		r.register("a")
		second.registering("b").refused(r.t, unreachable)
	})
}

func TestLeasesSurviveALogStall(t *testing.T) {
	scenario(t, func(r *rig) {
		a := r.register("a")
		r.log.Hold()
		pass(2*epoch + epoch/2) // past the lease, but not so long that the write fails
		r.release()
		pass(epoch)
		r.extending(a).ok(r.t)
		equal(r.t, r.Status().Term, 1)
		r.agrees()
	}, func(o *Options) { o.Failover = 3 * epoch / 2 })
}

func TestLogStaysBounded(t *testing.T) {
	scenario(t, func(r *rig) {
		for range 300 {
			for i := range 10 {
				r.register(fmt.Sprint(i))
			}
			pass(epoch)
		}
		first, records := r.log.Records()
		if first < 2000 || len(records) > 100 {
			r.t.Fatalf("the log keeps %d records from position %d", len(records), first)
		}
		want := show(r.list(0).GetNodes()...)
		r.crash()
		r.restart().lists(want)
	}, func(o *Options) { o.SnapshotBytes = 8 << 10 })
}

func TestDamagedLogIsReportedNotServed(t *testing.T) {
	for want, damage := range map[string]func(r *rig){
		"no snapshot": func(r *rig) { _ = r.log.Trim(r.t.Context(), 2) },
		"format 3":    func(r *rig) { r.log.Append(r.t.Context(), []byte("WRL\x03"), func(error) {}) },
	} {
		scenario(t, func(r *rig) {
			r.register("a")
			r.stop()
			damage(r)
			call := r.restart().registering("b")
			if call.refused(r.t, unreachable); !strings.Contains(call.err.Error(), want) {
				r.t.Errorf("got %q, want it to say %q", call.err, want)
			}
		})
	}
}

func TestForeignRecordIsSkipped(t *testing.T) {
	scenario(t, func(r *rig) {
		r.log.Append(r.t.Context(), []byte("hello"), func(error) {})
		r.register("a")
		r.crash()
		r.restart().lists("1:a:slot-0")
	})
}
