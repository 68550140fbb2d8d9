package rib

import (
	"io"
	"time"

	"github.com/weirflow/weir/enrich/rib/internal/shard"
	"github.com/weirflow/weir/schemas"
)

// Router writes one router's routes. Only one goroutine may use it at a time.
// Readers see what Apply did once Publish is called; the other methods that
// change the router publish by themselves.
type Router struct {
	rib   *RIB
	id    schemas.RouterID
	shard *shard.Shard
	dirty bool
}

// Apply makes one change, as of u.Time. It keeps nothing that u points to.
// Adj-RIB-Out routes are ignored. Routes past a limit are refused with
// ErrLimit and counted in RouterStats.Refused; the rest of u is applied.
func (w *Router) Apply(u *schemas.RouteUpdate) error {
	w.dirty = true
	return w.shard.Apply(u)
}

// Publish shows readers all changes so far, at once. Call it after each batch
// of updates. It costs nothing when there are none.
func (w *Router) Publish() {
	if w.dirty {
		w.publish()
	}
}

func (w *Router) publish() {
	w.dirty = false
	w.rib.publish(w, w.shard.View())
}

// Opened starts a session. Routes already held turn stale: they serve until
// they are replaced, or their peer's End-of-RIB, or Config.Settle has passed.
func (w *Router) Opened(t schemas.Timestamp) {
	w.shard.Opened(t)
	w.publish()
}

// TookOver goes on with a session that sent its tables long ago, such as the
// router's session to a second collector. Routes already held become its own.
func (w *Router) TookOver(t schemas.Timestamp) {
	w.shard.TookOver(t)
	w.publish()
}

// Closed ends the session. Its routes serve flows before t+grace, unless a new
// session opens by then.
func (w *Router) Closed(t schemas.Timestamp, grace time.Duration) {
	w.shard.Closed(t, grace)
	w.publish()
}

// Resumed undoes Closed, for a session that turns out to be alive. Routes
// do not come back if Apply or Release has passed the grace time since.
func (w *Router) Resumed() {
	w.shard.Resumed()
	w.publish()
}

// SetName records the router's sysName.
func (w *Router) SetName(name string) {
	w.shard.SetName(name)
	w.publish()
}

// Release says that no flow older than a time is expected any more. It
// compacts the router if that would free enough, and reports whether it did.
// Call it every few seconds, also on a router that sends nothing.
func (w *Router) Release(before schemas.Timestamp) bool {
	w.shard.Release(before)
	if w.shard.Wasteful() || w.shard.Index() != w.rib.freshIndex() {
		w.Compact()
		return true
	}
	w.publish()
	return false
}

// Compact frees released history and unused attributes now. No reader waits.
func (w *Router) Compact() {
	from, to := w.shard.Index(), w.rib.freshIndex()
	if !w.shard.Compact(to) {
		w.shard.Compact(from)
	} else if from != to {
		w.rib.movedTo(to)
	}
	w.publish()
}

// Dead reports whether the session is closed and its grace time lies in
// released history, so that the router can be removed.
func (w *Router) Dead() bool { return w.shard.Dead() }

// Outdated reports whether the present session has VPN routes from a checkpoint
// of format 1, which lack their targets. The router must send them again.
func (w *Router) Outdated() bool { return w.shard.Outdated() }

// Checkpoint writes the router's present routes, peers and session state,
// without history.
func (w *Router) Checkpoint(out io.Writer) error { return w.shard.Checkpoint(out) }

// Restore replaces the router's state with a checkpoint's. It reads no further
// than the checkpoint's end. After an error the router is unchanged.
func (w *Router) Restore(in io.Reader) error {
	s, err := shard.Restore(in, w.id, w.rib.state.Load().Index, w.rib.limits)
	if err != nil {
		return err
	}
	w.shard = s
	w.publish()
	return nil
}
