// Package respond sends notifications of attacks, mitigates them, and evaluates alerts.
// It runs in the active detector, which is the only writer of weir.responses. Other
// processes ask it for changes through weir.requests.
//
// Each change is stored before it is announced or notified, so a restart loses none.
package respond

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/attacklog"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/respond/alert"
	"github.com/weirflow/weir/pipelines/internal/respond/announce"
	"github.com/weirflow/weir/pipelines/internal/respond/mitigate"
	"github.com/weirflow/weir/pipelines/internal/respond/notify"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/schemas"
)

const (
	tickInterval     = 200 * time.Millisecond
	requestRetention = time.Hour
)

// Responder is what a process keeps from one term as the active detector to the next.
type Responder struct {
	*telemetry.Telemetry
	config   *config.Detect // as at the start, so that neither a reload nor the registry changes how it responds
	live     *config.Live
	kafka    kafka.Cluster
	engine   func(context.Context) (*query.Engine, error)
	notifier *notify.Notifier
	watches  []*alert.Watch

	problems    status.Problems
	reported    atomic.Pointer[snapshot] // nil while it stands by
	actions     *prometheus.CounterVec
	badRequests *telemetry.Counter
}

// Check refuses the settings under which New would fail.
func Check(c *config.Config) error {
	_, alerts := alert.Compile(c)
	_, destinations := notify.Destinations(&c.Detect)
	return errors.Join(alerts, destinations)
}

// New registers the metrics and the status. The engine is asked for only when ClickHouse is needed.
func New(live *config.Live, t *telemetry.Telemetry, cluster kafka.Cluster, engine func(context.Context) (*query.Engine, error)) (_ *Responder, err error) {
	c := live.Current()
	r := &Responder{
		Telemetry: t, config: &c.Detect, live: live, kafka: cluster, engine: engine,
		actions:     t.NewCounterVec("weir_mitigation_actions_total", "Lines of the mitigation log.", "action", "refused"),
		badRequests: t.Dropped("detect", "bad_request", "A record in weir.requests could not be read. Upgrade the detectors before the commands and the console."),
	}
	if r.watches, err = alert.Compile(c); err != nil {
		return nil, err
	}
	destinations, err := notify.Destinations(r.config)
	if err != nil {
		return nil, err
	}
	r.notifier = notify.New(t, destinations)
	t.Status.Add(r.report)
	t.Metrics.MustRegister(collector{r})
	return r, nil
}

// Term is one process's time as the active detector.
type Term struct {
	// Attacks has all stored attacks, including those of earlier terms. A change
	// shows here only once Kafka has it.
	Attacks *attacklog.Reader
	// Protects reports whether all of a prefix is protected now.
	Protects func(netip.Prefix) bool
	// Confirm asks Kafka whether this process is still the active detector.
	Confirm func(context.Context) error
}

// active is the responder during a term.
type active struct {
	*Responder
	attacks  *attacklog.Reader
	store    *store
	outbox   *notify.Outbox
	sessions []*announce.Session

	mu       sync.Mutex // guards the rest, and is held while it is saved
	machine  *mitigate.Machine
	ticked   time.Time
	recent   []*attack.Attack // those that may have events to notify
	rules    map[string]mitigation.Rule
	log      []mitigation.Action // the oldest first
	notified int                 // how much of the log the outbox has
	alerts   map[string]attackview.Alert
	unknown  map[string]bool // the alerts that cannot be judged, by name
}

// Run responds until ctx ends.
func (r *Responder) Run(ctx context.Context, t Term) error {
	client, err := r.kafka.NewClient(ctx, kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := r.kafka.EnsureTopic(ctx, client, kafka.Topic{Name: schemas.TopicRequests, Partitions: 1, Retention: requestRetention}); err != nil {
		return err
	}
	topic := statelog.Topic{Kafka: r.kafka, Client: client, Log: r.Log, Name: schemas.TopicResponses}
	a, err := r.resume(ctx, topic, t)
	if err != nil {
		return err
	}
	defer r.reported.Store(nil)
	g, ctx := errgroup.WithContext(ctx)
	requests := make(chan *kgo.Record)
	topic.Name = schemas.TopicRequests
	reader := statelog.Reader{Topic: topic, Take: func(record *kgo.Record) {
		select {
		case requests <- record:
		case <-ctx.Done():
		}
	}}
	g.Go(func() error { reader.Follow(ctx); return nil })
	for _, s := range a.sessions {
		g.Go(func() error { s.Run(ctx); return nil })
	}
	for _, w := range r.watches {
		g.Go(func() error { return a.watch(ctx, w) })
	}
	g.Go(func() error { a.keepDroppingRules(ctx); return nil })
	g.Go(func() error { a.fillNormalShares(ctx); return nil })
	g.Go(func() error { return a.outbox.Run(ctx) })
	g.Go(func() error { return a.loop(ctx, requests) })
	return g.Wait()
}

// resume reads what earlier terms stored, and gives the sessions the rules that still hold.
func (r *Responder) resume(ctx context.Context, topic statelog.Topic, t Term) (*active, error) {
	table, err := statelog.OpenTable(ctx, topic)
	if err != nil {
		return nil, err
	}
	stored, err := readState(table.Values)
	if err != nil {
		return nil, err
	}
	notices, err := decodeAll[notify.Notice](table.Values, noticeKey)
	if err != nil {
		return nil, err
	}
	c, now := &r.config.Mitigation, time.Now().UTC()
	a := &active{
		Responder: r, attacks: t.Attacks, store: &store{log: r.Log, confirm: t.Confirm, table: table},
		machine: mitigate.New(c, t.Protects, stored.Rules, now), log: stored.Actions,
		rules: map[string]mitigation.Rule{}, alerts: map[string]attackview.Alert{}, unknown: map[string]bool{},
	}
	a.outbox = r.notifier.Open(a.store, notices)
	slices.SortFunc(a.log, func(x, y mitigation.Action) int { return x.Time.Compare(y.Time) })
	for _, rule := range stored.Rules {
		a.rules[rule.ID] = rule
	}
	for i := range c.Peers {
		if c.Mode != config.ModeSuggest {
			a.sessions = append(a.sessions, announce.New(c, &c.Peers[i], r.Log))
		}
	}
	changes := a.resumeAlerts(stored.Alerts, now)
	if stored.Mode != c.Mode {
		changes[modeKey] = encode(c.Mode)
	}
	if err := a.store.save(ctx, changes); err != nil {
		return nil, err
	}
	err = a.flush(ctx)
	a.announce()
	return a, err
}

func (a *active) loop(ctx context.Context, requests <-chan *kgo.Record) error {
	ticks, pruned := time.Tick(tickInterval), time.Time{}
	var changed <-chan struct{}
	var request *kgo.Record
	for {
		a.mu.Lock()
		now := time.Now().UTC()
		prune := now.Sub(pruned) > pruneInterval
		if changed == nil || prune {
			a.ticked = time.Time{}
			changed = a.attacks.Changed()
			a.recent = slices.DeleteFunc(a.attacks.List(), func(x *attack.Attack) bool { return x.State != attack.Active && !isRecent(x.Updated, now) })
		}
		err := a.step(ctx, request, now)
		if err == nil && prune {
			err, pruned = a.prune(ctx, now), now
		}
		a.mu.Unlock()
		if request = nil; err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
			changed = nil
		case request = <-requests:
		case <-ticks:
		}
	}
}

func (a *active) step(ctx context.Context, request *kgo.Record, now time.Time) error {
	if now.Sub(a.ticked) >= time.Second { // its cost grows with the attacks, so it runs less often while none changes
		a.machine.Truncate, a.ticked = a.live.Current().Enrich.Truncate, now
		a.machine.Tick(slices.DeleteFunc(slices.Clone(a.recent), func(x *attack.Attack) bool { return x.State != attack.Active }), now)
	}
	if request != nil {
		a.handle(request, now)
	}
	for _, rule := range a.machine.Active() {
		var peers []string
		for _, s := range a.sessions {
			if slices.Contains(s.State().Rules, rule.ID) {
				peers = append(peers, s.Peer.Address.String())
			}
		}
		a.machine.SetPeers(rule, peers)
	}
	if err := a.flush(ctx); err != nil {
		return err
	}
	a.publish(now)
	return a.outbox.Add(ctx, a.newEvents(now)...)
}

// handle carries out a request, unless the log shows that an earlier term has.
func (a *active) handle(record *kgo.Record, now time.Time) {
	q, err := decode[mitigation.Request](record.Value)
	if err != nil || q.ID == "" {
		a.badRequests.Add(1)
	} else if isRecent(q.Time, now) && !slices.ContainsFunc(a.log, func(line mitigation.Action) bool { return line.Request == q.ID }) {
		a.machine.Handle(&q, a.attacks, now)
	}
}

// flush stores what the machine has changed, and only then announces it.
func (a *active) flush(ctx context.Context) error {
	rules, actions := a.machine.Changes()
	changes := map[string][]byte{}
	for _, r := range rules {
		changes[ruleKey+r.ID], a.rules[r.ID] = encode(r), *r
	}
	for _, line := range actions {
		changes[actionKey+line.ID] = encode(line)
	}
	if err := a.store.save(ctx, changes); err != nil || len(changes) == 0 {
		return err
	}
	a.log = append(a.log, actions...)
	for _, line := range actions {
		a.actions.WithLabelValues(line.Action, fmt.Sprint(line.Refused)).Inc()
		a.Log.Info("mitigation", "action", line.Action, "refused", line.Refused, "by", line.By, "target", line.Target,
			"rule", line.Text, "reason", line.Reason, "attack", line.Attack)
	}
	a.announce()
	return nil
}

func (a *active) announce() {
	var rules []mitigation.Rule
	for _, r := range a.machine.Active() {
		rules = append(rules, *r)
	}
	for _, s := range a.sessions {
		s.Set(rules)
	}
}
