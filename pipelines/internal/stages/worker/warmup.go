package worker

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/flow/gaps"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const (
	warmupTick = 25 * time.Millisecond
	// warmupShare is the share of its time that a partition spends waiting, at most, in the long run.
	warmupShare = 0.2
	// maxAwaited bounds each of a partition's tables. Past it, a table starts afresh.
	maxAwaited = 1 << 16
	// sessionLag exceeds the time for which a collector gathers records before it writes them.
	sessionLag     = time.Second
	replayInterval = 3 * time.Second
)

// warmup holds a partition up for an exporter's first poll or a router's first
// table, while the flows wait in Kafka. It lists the flows that were stored without them.
type warmup struct {
	*partition
	fetched []*kgo.Record // since the last look at their senders
	gaps    gaps.List

	// Each subject gets one wait, and all draw on one allowance. So however many
	// there are, the partition's other exporters are not held up for long.
	waited  map[awaited]bool
	spent   time.Duration
	spentAt time.Time

	seen    map[schemas.ExporterID]bool
	polls   map[schemas.ExporterID]pollState
	askedAt time.Time // of the last question about a replay
}

type awaited struct {
	gaps.Subject
	opened schemas.Timestamp // a router's session
}

// pollState is whether an exporter lacks its first poll, and when to ask again.
type pollState struct {
	lacking bool
	until   time.Time
}

func newWarmup(p *partition) *warmup {
	return &warmup{partition: p, waited: map[awaited]bool{}, seen: map[schemas.ExporterID]bool{}, polls: map[schemas.ExporterID]pollState{}}
}

func (w *warmup) wait(ctx context.Context, subject awaited, busy func() bool) {
	if w.waited[subject] || !busy() {
		return
	}
	limit, began := w.env.Config.Worker.WarmupWait, time.Now()
	w.spent = max(0, w.spent-time.Duration(float64(began.Sub(w.spentAt))*warmupShare))
	bounded, cancel := context.WithTimeout(ctx, min(limit, 2*limit-w.spent))
	defer cancel()
	for busy() && bounded.Err() == nil {
		retry.Sleep(bounded, warmupTick)
	}
	w.spentAt = time.Now()
	w.spent += w.spentAt.Sub(began)
	w.metrics.warmup.Add(w.spentAt.Sub(began).Seconds())
	if len(w.waited) == maxAwaited {
		clear(w.waited)
	}
	w.waited[subject] = bounded.Err() != nil
}

// await comes before the flows get their exporters' and interfaces' names.
func (w *warmup) await(ctx context.Context, flows []schemas.Flow) {
	w.awaitSessions(ctx, flows)
	w.awaitPolls(ctx, flows)
}

// awaitSessions holds a new exporter's first flow until it is a second old, since
// the start of its router's session may reach Kafka a little after it.
func (w *warmup) awaitSessions(ctx context.Context, flows []schemas.Flow) {
	young := schemas.At(time.Now().Add(-sessionLag))
	for i := range flows {
		f := &flows[i]
		if f.Time < young || i > 0 && f.Exporter == flows[i-1].Exporter {
			continue
		}
		if id := (schemas.ExporterID{Site: f.Site, Addr: f.Exporter}); !w.seen[id] && !f.Imported && w.env.Config.Worker.RouteWait > 0 {
			if len(w.seen) == maxAwaited {
				clear(w.seen)
			}
			w.seen[id] = true
			until := time.Now().Add(min(f.Time.Sub(young), sessionLag))
			w.wait(ctx, awaited{Subject: gaps.Subject{Site: id.Site, Addr: id.Addr}}, func() bool { return time.Now().Before(until) && !w.routes.Knows(id) })
			young = schemas.At(time.Now().Add(-sessionLag))
		}
	}
}

func (w *warmup) awaitPolls(ctx context.Context, flows []schemas.Flow) {
	if conf := &w.env.Live.Current().Enrich; len(conf.SNMP.Targets)+len(conf.GNMI.Targets) == 0 {
		return
	}
	var id schemas.ExporterID
	var state pollState
	now := time.Now()
	for i := range flows {
		f := &flows[i]
		if i == 0 || f.Exporter != id.Addr || f.Site != id.Site {
			id = schemas.ExporterID{Site: f.Site, Addr: f.Exporter}
			if state = w.polls[id]; now.After(state.until) {
				state = w.awaitPoll(ctx, id)
			}
		}
		if state.lacking && ctx.Err() == nil {
			w.note(gaps.Subject{Kind: gaps.Poll, Site: id.Site, Addr: id.Addr}, f, 0)
		}
	}
}

func (w *warmup) awaitPoll(ctx context.Context, id schemas.ExporterID) pollState {
	w.wait(ctx, awaited{Subject: gaps.Subject{Kind: gaps.Poll, Site: id.Site, Addr: id.Addr}}, func() bool {
		if !w.metadata.AwaitsFirstPoll(id) {
			return false
		}
		w.startPolls()
		return true
	})
	state := pollState{lacking: w.metadata.LacksFirstPoll(id), until: time.Now().Add(10 * time.Second)} // the targets can change
	if state.lacking {
		state.until = time.Now().Add(warmupTick)
	}
	if len(w.polls) == maxAwaited {
		clear(w.polls)
	}
	w.polls[id] = state
	return state
}

// startPolls lets the exporters of the records ahead share the present wait.
func (w *warmup) startPolls() {
	records := w.fetched
	w.fetched = nil
	if slices.ContainsFunc(w.env.Live.Current().Enrich.Exporters, func(e config.Exporter) bool { return e.Identity != "" }) {
		return // a sender need not be an exporter
	}
	started := map[schemas.ExporterID]bool{}
	var d schemas.Datagram
	for _, r := range records {
		if d.ParseRecord(r.Value) != nil || d.IsTick() || d.IsPoll() {
			continue
		}
		if id := (schemas.ExporterID{Site: d.Site, Addr: d.Source.Addr().Unmap()}); !started[id] {
			started[id] = true
			w.metadata.AwaitsFirstPoll(id)
		}
	}
}

// AwaitTable implements follower.Waiter.
func (w *warmup) AwaitTable(ctx context.Context, router schemas.RouterID, opened schemas.Timestamp, loading func() bool) {
	if w.env.Config.Worker.RouteWait > 0 {
		w.wait(ctx, awaited{gaps.Subject{Kind: gaps.Route, Site: router.Site, Addr: router.Addr}, opened}, loading)
	}
}

// Early implements follower.Waiter.
func (w *warmup) Early(router schemas.RouterID, flow *schemas.Flow, reached schemas.Timestamp, routed bool) {
	subject := gaps.Subject{Kind: gaps.Route, Site: router.Site, Addr: router.Addr}
	if routed {
		subject.Kind = gaps.WholeTable
	}
	w.note(subject, flow, reached)
}

func (w *warmup) note(subject gaps.Subject, f *schemas.Flow, reached schemas.Timestamp) {
	if w.store != nil { // no replay reaches the output topic
		w.gaps.Add(gaps.Gap{Subject: subject, From: f.Time, To: f.Time, Offset: f.KafkaOffset, Reached: reached})
	}
}

// notes brings the gaps up to date, and returns them for a commit.
func (w *warmup) notes() json.RawMessage {
	w.gaps.Update(schemas.At(time.Now().Add(-w.env.Config.Kafka.Retention)), func(g gaps.Gap) (arrived, expected bool) {
		if g.Kind == gaps.Poll {
			lacking := w.metadata.LacksFirstPoll(schemas.ExporterID{Site: g.Site, Addr: g.Addr})
			return !lacking, lacking
		}
		s := w.routes.Session(schemas.RouterID{Site: g.Site, Addr: g.Addr})
		if s == nil {
			return false, false
		}
		arrived = s.FirstTable.EndOfRIB > g.Reached || g.Kind == gaps.Route && s.FirstTable.Burst > g.Reached
		return arrived && !s.WorthWaiting(true), s.Loading()
	})
	return w.gaps.Notes()
}

// publish shows in the status what a replay would repair. The batch must be empty.
func (w *warmup) publish(ctx context.Context) {
	w.notes()
	if _, found := w.gaps.Repairable(); found && time.Since(w.askedAt) > replayInterval {
		w.askedAt = time.Now()
		ctx, cancel := context.WithTimeout(ctx, replayInterval)
		defer cancel()
		offsets := w.assignment.Offsets
		offsets.Client = w.admin
		_ = w.gaps.DropReplayed(ctx, offsets) // until Kafka answers, the advice stands
	}
	if gap, found := w.gaps.Repairable(); found {
		w.repairable.Store(&gap)
	} else {
		w.repairable.Store(nil)
	}
}
