// Package detection finds attacks in flows. It does no I/O and reads no clock.
//
// A fixed screen picks the hosts, prefixes and customers that have a noticeable part
// of their threshold. For those, each flow is spread over the seconds in which it
// was carried, apart for each place where routers sample. An evaluation picks
// places that see no packet twice, sums them, and tests the sum against the
// threshold with the sampling error in mind.
//
// The code uses these terms:
//
//   - A target is a tracked host, block (a /24 or /48) or group (a network or a customer).
//   - A lane is a set of router ports in which no packet is reported twice.
//   - A load is traffic as a multiple of a threshold. The screen's bar is the load
//     from which a target is tracked.
//   - An excess is a time above a threshold. It becomes a suspicion, and then an
//     incident, which is an attack under way.
//   - A carpet is the target of an attack on a prefix (carpet bombing). It takes over the
//     traffic of the hosts and blocks within it.
package detection

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/schemas"
)

const (
	// DefaultSeries take about 50 MB.
	DefaultSeries = 20_000

	evaluationsPerTick = 500
	sweepInterval      = 30 // seconds
	startSeconds       = 5  // the first seconds of a new exporter or network, whose traffic becomes the baseline

	// A record with no times and at least so many packets, as exported and as scaled,
	// is too large to be taken for one second's.
	longFlowPackets, longFlowScaled = 100, 20_000
	usualActiveTimeout              = time.Minute
)

// Config sets up an Engine.
type Config struct {
	Plan *Plan
	// Describe fills in what enrichment knows of flows: names, boundaries and source
	// ASes. It may truncate their addresses. It is called for few flows.
	Describe func([]schemas.Flow)
	// ASName returns the name of an AS, or nothing.
	ASName    func(uint32) string
	QuietTime time.Duration
	// Series bounds the memory, all of which is in proportion to it.
	Series int
	// Seed keys the hashes, so that an attacker cannot choose addresses that share a cell of the screen.
	Seed     uint64
	Imported bool // all its flows are from an import
}

// Stats is what an Engine holds and has done.
type Stats struct {
	Targets, Baselines int
	Flows              uint64 // to or from a protected address
	Untracked          uint64 // flows of busy targets, for which there was no room
	Unrecorded         uint64 // attacks that got no record, because too many were under way
}

// Engine is for one goroutine.
type Engine struct {
	conf  Config
	plan  *Plan
	rng   *rand.Rand
	stats Stats

	clock      schemas.Timestamp
	now        int64 // the clock's second
	ticked     schemas.Timestamp
	swept      int64
	thinned    int64
	freshAfter schemas.Timestamp

	exporters map[schemas.ExporterID]*exporter
	ports     int
	lanes     uint32
	edge      *lane
	sightings []sighting
	overlaps  overlaps

	screen     screen
	inverses   map[*configured]*[2][total]rates // for the screen: as a host's, and as a prefix's
	targets    map[uint64]*target
	carpets    map[int][]*target // by protected network
	series     int
	spare      []*series
	reservoirs int
	baselines  map[targetName]baseline
	relearning []relearning
	earlier    coverage // of the plan before the last change
	replanned  int64    // the second of that change, or 0
	normal     normalLog

	queue     []*target
	suspects  []*target
	incidents []*incident
	changed   []*attack.Attack

	// Scratch space.
	lastConfigured [2]*configured
	lastInverse    [2]*[total]rates
	matches        [3]match
	described      []schemas.Flow
	profile        profile
}

// New returns an Engine whose clock shows a time.
func New(conf Config, now time.Time) *Engine {
	conf.Series = cmp.Or(conf.Series, DefaultSeries)
	cells := 1 << 10
	for cells < 4*conf.Series {
		cells *= 2
	}
	e := &Engine{
		conf: conf, plan: conf.Plan, rng: rand.New(rand.NewPCG(conf.Seed, 0)),
		exporters: map[schemas.ExporterID]*exporter{}, sightings: make([]sighting, cells),
		screen: screen{cells: make([]cell, cells), bar: baseBar}, inverses: map[*configured]*[2][total]rates{},
		targets: map[uint64]*target{}, carpets: map[int][]*target{}, baselines: map[targetName]baseline{},
		normal: normalLog{since: now.Unix(), samples: make([]sample, 0, cells), chance: 1},
	}
	e.edge = e.newLane(nil, anyPort, 0)
	e.setClock(schemas.At(now))
	e.ticked, e.swept, e.freshAfter = e.clock, e.now, 1<<63-1
	return e
}

// Stats returns the present figures.
func (e *Engine) Stats() Stats {
	e.stats.Targets, e.stats.Baselines = len(e.targets), len(e.baselines)
	return e.stats
}

// Busy reports whether a Tick has anything to do.
func (e *Engine) Busy() bool { return len(e.queue)+len(e.suspects)+len(e.incidents) > 0 }

// FreshAfter says that the flows received after a time count as reported in real
// time. Until it is called, none do.
func (e *Engine) FreshAfter(t time.Time) { e.freshAfter = schemas.At(t) }

// Advance moves the clock on. Flows that were received after it count as received then.
func (e *Engine) Advance(now time.Time) { e.setClock(schemas.At(now)) }

func (e *Engine) setClock(now schemas.Timestamp) {
	e.clock = max(e.clock, now)
	if second := int64(e.clock) / 1e9; second != e.now {
		e.now = second
		e.screen.nextSecond()
		e.normal.nextSecond()
	}
}

func (e *Engine) enqueue(t *target) {
	if !t.queued && t.incident == nil {
		t.queued, e.queue = true, append(e.queue, t)
	}
}

// Tick judges the flows so far, and returns the attacks whose records have changed.
// Call it about ten times a second. While the caller is behind with its reading,
// silence ends no attack.
func (e *Engine) Tick(now time.Time, behind bool) []*attack.Attack {
	e.Advance(now)
	elapsed := min(e.clock.Sub(e.ticked), 2*time.Second) // more is a stall
	if e.ticked = e.clock; behind {
		elapsed = 0
	}
	if e.now-e.swept >= sweepInterval || !e.hasRoom() && e.now > e.thinned {
		e.sweep()
	}
	n := min(len(e.queue), evaluationsPerTick)
	due := slices.Clone(e.queue[:n])
	e.queue = slices.Delete(e.queue, 0, n)
	for _, t := range due {
		if t.queued {
			t.queued = false
			e.evaluate(t)
		}
	}
	e.decide()
	for _, in := range slices.Clone(e.incidents) {
		e.follow(in, elapsed)
	}
	return e.takeChanged()
}

// Finish judges what is left and ends every attack, as at the end of a file.
func (e *Engine) Finish() (changed []*attack.Attack) {
	for i := 0; i < 3 || len(e.queue) > 0 && i < 100; i++ {
		changed = append(changed, e.Tick(e.clock.Add(settleTime).Time(), true)...)
	}
	for _, in := range slices.Clone(e.incidents) {
		e.end(in, attack.EndQuiet)
	}
	return append(changed, e.takeChanged()...)
}

func (e *Engine) takeChanged() (changed []*attack.Attack) {
	changed, e.changed = e.changed, nil
	return changed
}

// sweep lets old sums fade, and stops tracking what has become quiet. If room is
// short, the quietest quarter goes.
func (e *Engine) sweep() {
	due, crowded := e.now-e.swept >= sweepInterval, !e.hasRoom()
	if e.thinned = e.now; due {
		e.swept = e.now
		e.overlaps.fade(0.9, e.now)
		e.forgetPorts()
		e.relearning = slices.DeleteFunc(e.relearning, func(r relearning) bool { return r.until < e.now-span })
	}
	var idle []*target
	for _, t := range e.targets {
		switch {
		case t.incident != nil || t.suspect != nil:
		case e.now-t.lastFlow > span || due && e.now-t.since > span && t.pressure() < baseBar/4:
			e.forget(t)
		default:
			if idle = append(idle, t); due {
				e.fade(t)
			}
		}
	}
	slices.SortFunc(idle, func(a, b *target) int {
		return cmp.Or(cmp.Compare(a.pressure(), b.pressure()), cmp.Compare(a.key, b.key))
	})
	if crowded {
		for _, t := range idle[:(len(idle)+3)/4] {
			e.forget(t)
		}
		e.screen.bar *= 1.5
		idle = idle[(len(idle)+3)/4:]
	}
	if due {
		for _, t := range idle {
			e.enqueue(t) // to learn its baseline
		}
	}
}

// fade halves a target's sums, and frees what it has no use for.
func (e *Engine) fade(t *target) {
	t.overlaps.fade(0.5, e.now)
	t.longestDelay, t.delays, t.loads = max(t.longestDelay*0.9, t.delay()), t.delays/2, t.loads/2
	if t.incident == nil && t.pressure() < samplePressure {
		e.dropSamples(t)
	}
	for i := len(t.series) - 1; i >= 0; i-- {
		s := t.series[i]
		s.nextHop.lead /= 2
		if s.packets, s.scaledPackets = s.packets/2, s.scaledPackets/2; s.newest <= e.now-span {
			t.series, t.keys = slices.Delete(t.series, i, i+1), slices.Delete(t.keys, i, i+1)
			e.spare = append(e.spare, s)
			e.series--
		}
	}
}

// SetPlan replaces the plan. An attack on what it does not protect ends.
func (e *Engine) SetPlan(plan *Plan) {
	protected := func(t *target) bool {
		z := plan.zoneOf(t.prefix)
		return z != nil && !z.ignore && (t.group == nil || plan.groups[t.group.name] != nil)
	}
	for _, in := range slices.Clone(e.incidents) {
		if !protected(in.target) {
			e.end(in, attack.EndUnprotected)
		}
	}
	if e.now-e.replanned > span { // else what the last change added is still new
		e.earlier = e.plan.coverage()
	}
	e.replanned = e.now
	e.plan, e.carpets, e.inverses = plan, map[int][]*target{}, map[*configured]*[2][total]rates{}
	adopt := func(t *target) {
		if t.group != nil {
			t.group = plan.groups[t.group.name]
			t.prefix = t.group.prefixes[0]
		}
		t.zone = plan.zoneOf(t.prefix)
		e.setThresholds(t)
	}
	for _, t := range e.targets {
		if protected(t) {
			adopt(t)
			e.enqueue(t)
		} else {
			e.forget(t)
		}
	}
	for _, in := range e.incidents {
		if t := in.target; t.level == carpetLevel {
			adopt(t)
			e.carpets[t.zone.root] = append(e.carpets[t.zone.root], t)
		}
	}
}
