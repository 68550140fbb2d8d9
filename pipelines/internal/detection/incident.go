package detection

import (
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/schemas"
)

const (
	updateInterval = time.Second
	// An attack's first rates are of a part of it. Only what doubles them after this long is an escalation.
	steadyAfter = 4 * time.Second
	// An attack that no router drops becomes normal traffic after normalAfter, or after
	// normalFromStart if it was already running when its target was first seen.
	normalFromStart = time.Hour
	normalAfter     = 24 * time.Hour

	// onset is how many seconds before a weak attack crosses its threshold its first flows may start.
	onset = 4

	peakSamples = 400 // in a window, for a rate within 10%
	maxEvents   = 32
)

// incident is an attack that is under way.
type incident struct {
	target *target
	record attack.Attack

	excess
	fromStart         bool
	current, peak     rates
	announced         rates // the peak to double for an escalation
	steadyAt          schemas.Timestamp
	updated, reported schemas.Timestamp
	faded             int64
	quiet             time.Duration
	hold              float64 // the longest delay of its flows, in seconds
	graph             graph
}

func (e *Engine) open(t *target, s suspicion) {
	in := &incident{target: t, excess: s.excess, fromStart: s.first < t.startUntil, faded: e.now, graph: newGraph(s.first)}
	t.incident, t.queued, e.incidents = in, false, append(e.incidents, in)
	if t.level != carpetLevel {
		e.closeStart(t, s.excess)
	}
	in.record = attack.Attack{
		Scope: attack.ScopePrefix, Direction: attack.Inbound, State: attack.Active,
		Start: secondTime(s.first).Time().UTC(), Detected: e.clock.Time().UTC(),
		Late: !s.live, Live: s.live, Imported: e.conf.Imported,
	}
	r := &in.record
	if t.outbound {
		r.Direction = attack.Outbound
	}
	switch t.level {
	case hostLevel:
		r.Scope = attack.ScopeHost
	case groupLevel:
		r.Scope = attack.ScopeCustomer
	}
	id := fnv.New64a()
	fmt.Fprint(id, t.name(), s.first, r.Imported)
	r.ID = fmt.Sprintf("%012x", mix(id.Sum64(), 0)>>16)
	r.Normal = e.signature(e.normal.before(t, s.first-onset))
	r.WatchedBefore = !in.fromStart && s.first-e.normal.since >= normalSeconds
	e.update(in)
	e.announce(in, attack.EventStart)
}

// Resume goes on with an attack that was stored as under way. One that cannot go
// on is ended, and comes out of the next Tick.
func (e *Engine) Resume(a *attack.Attack) {
	prefix, outbound := a.Target.Prefix, a.Direction == attack.Outbound
	in := &incident{
		record: *a, peak: rates{a.PeakPPS, a.PeakBPS}, current: rates{a.PPS, a.BPS}, hold: a.ReportDelay.Seconds(),
		excess: excess{first: a.Start.Unix(), last: a.Seen.Unix() - 1, threshold: rates{a.ThresholdPPS, a.ThresholdBPS}},
		faded:  e.now, reported: e.clock, graph: resumeGraph(a.Graph, e.now),
	}
	in.announced = rates{a.PeakPPS, a.PeakBPS}
	if a.Updated.Sub(a.Detected) < steadyAfter+a.ReportDelay {
		in.steadyAt = e.clock.Add(steadyAfter + a.ReportDelay)
	}
	for _, name := range a.Classes {
		if c, ok := classNamed(name); ok {
			in.classes |= 1 << c
		}
	}
	if time.Duration(e.now-in.last)*time.Second > e.holdTime(in) {
		in.record.Live = false // until routers report it again
	}
	z, customer := e.plan.zoneOf(prefix), e.plan.groups[customerPrefix+a.Customer]
	reason := attack.EndQuiet
	switch {
	case z == nil || z.ignore || a.Scope == attack.ScopeCustomer && customer == nil:
		reason = attack.EndUnprotected
	case a.Imported:
	case a.Scope == attack.ScopeHost:
		in.target = e.track(hostLevel, prefix, nil, outbound)
	case a.Scope == attack.ScopeCustomer:
		in.target = e.track(groupLevel, prefix, customer, outbound)
	default:
		in.target = e.track(carpetLevel, prefix, nil, outbound)
		in.target.baseline = e.baselines[in.target.name()]
		e.setThresholds(in.target)
	}
	if in.target == nil || in.target.incident != nil {
		e.close(in, reason)
		return
	}
	in.target.incident, e.incidents = in, append(e.incidents, in)
}

// Amend adds to an attack that is under way what a backlog has shown of it.
func (e *Engine) Amend(id string, found *attack.Attack) {
	if i := slices.IndexFunc(e.incidents, func(in *incident) bool { return in.record.ID == id }); i >= 0 {
		in := e.incidents[i]
		in.first, in.last = min(in.first, found.Start.Unix()), max(in.last, found.Seen.Unix()-1)
		in.peak = in.peak.atLeast(rates{found.PeakPPS, found.PeakBPS})
		in.announced = in.announced.atLeast(in.peak)
	}
}

// holdTime is the silence that ends an attack. Routers may report a flood only once in their active timeout.
func (e *Engine) holdTime(in *incident) time.Duration {
	return max(e.conf.QuietTime, time.Duration((in.hold*1.25+1)*float64(time.Second)))
}

func (e *Engine) follow(in *incident, elapsed time.Duration) {
	if in.quiet += elapsed; in.record.State != attack.Active || e.clock.Sub(in.updated) < updateInterval {
		return
	}
	t, wasLive := in.target, in.record.Live
	if t.level == carpetLevel && in.current.exceeds(in.threshold) {
		e.widenCarpet(in)
	}
	widened := t.level == carpetLevel && in.record.Target.Prefix != t.prefix
	e.update(in)
	if e.now-in.faded >= sweepInterval {
		in.faded = e.now
		e.fade(t)
	}
	if e.clock < in.steadyAt {
		in.announced = in.peak
	}
	lasted := time.Duration(in.last-in.first) * time.Second
	// With many attacks, each is stored less often.
	interval := 2*time.Second + time.Duration(len(e.incidents))*30*time.Millisecond + min(lasted/60, 8*time.Second)
	switch {
	case in.quiet >= e.holdTime(in):
		e.end(in, attack.EndQuiet)
	case in.record.DroppedPPS < in.record.PPS/10 && (lasted >= normalAfter || in.fromStart && lasted >= normalFromStart):
		e.relearning = append(e.relearning, relearning{t.prefix, t.outbound, e.now + startSeconds + int64(in.hold)})
		e.end(in, attack.EndNormal)
	case (widened || in.peak.exceeds(in.announced.times(2))) && len(in.record.Events) < maxEvents-1:
		e.announce(in, attack.EventEscalation)
	case widened || in.record.Live != wasLive || e.clock.Sub(in.reported) >= interval:
		e.report(in)
	}
}

// update brings an attack's times and rates up to date.
func (e *Engine) update(in *incident) {
	t, r := in.target, &in.record
	p, fresh, last := e.measure(t), t.cameFresh(), in.last
	if x, found := e.findExcess(t, p, max(in.first, t.judgeFrom)); found {
		in.classes, in.last = in.classes|x.classes, max(in.last, x.last)
	}
	traffic, dropped, sampling := p.sum(in.classes)
	if first, end, found := traffic.crossing(in.threshold, sampling, evidenceToContinue, e.index(t.judgeFrom)); found {
		in.last = max(in.last, e.second(end))
		if in.first-e.second(first) <= int64(t.delay())+2 { // flows that were held back show that it began sooner
			in.first = min(in.first, e.second(first))
		}
	}
	if in.last > last {
		in.quiet, r.Live = 0, r.Live || fresh
	}
	in.updated, in.hold = e.clock, max(in.hold*0.9995, t.delay())

	from, width := e.index(in.first), windows[0]
	for width < 16 && traffic.peak(width, from, span).pps*float64(width) < peakSamples*(sampling-1) {
		width *= 2
	}
	width = min(width, max(int(in.last-in.first)-1, 1))
	if peak := traffic.peak(width, from, span); from >= 0 && t.since <= r.Detected.Unix() && len(t.series) > 0 {
		in.peak = peak // all of it is at hand, and an earlier figure was from fewer samples
	} else {
		in.peak = in.peak.atLeast(peak)
	}
	recent := span - width - 2 - int(in.hold)
	in.current = traffic.peak(width, recent, span)
	drops := dropped.peak(width, recent, span)
	if e.now-t.since > int64(in.hold)+2 || t.since <= r.Detected.Unix() { // a new detector has yet to hear of it
		r.PPS, r.BPS, r.DroppedPPS, r.DroppedBPS = math.Round(in.current.pps), math.Round(in.current.bps), math.Round(drops.pps), math.Round(drops.bps)
	}
	in.graph.take(&traffic, e.second(0))
	if r.Kind == "" || in.last > last && (e.now-in.first < 10 || e.now%3 == 0) || r.Target.Prefix != t.prefix {
		e.describe(in, p)
	}
	if r.Target.Prefix = t.prefix; t.group == nil {
		r.Network, r.Customer = e.plan.labelsOf(t.prefix)
	} else { // its sum leaves out other customers within its prefixes
		r.Network, _ = e.plan.labelsOf(t.group.prefixes...)
		r.Customer = strings.TrimPrefix(t.group.name, customerPrefix)
		r.Prefixes = nil // a new plan may have changed them
		for _, prefix := range t.group.prefixes {
			r.Prefixes = append(r.Prefixes, attack.Target{Prefix: prefix})
		}
	}
}

func (e *Engine) announce(in *incident, what attack.EventType) {
	event := attack.Event{Type: what, At: e.clock.Time().UTC(), PPS: math.Round(in.peak.pps), BPS: math.Round(in.peak.bps)}
	in.record.Events = append(slices.Clip(in.record.Events), event)
	in.announced, in.steadyAt = in.peak, e.clock.Add(steadyAfter+time.Duration(in.hold*float64(time.Second)))
	e.report(in)
}

func (e *Engine) report(in *incident) {
	r := &in.record
	r.Start, r.Updated = secondTime(in.first).Time().UTC(), e.clock.Time().UTC()
	if r.Seen = min(secondTime(in.last+1), e.clock).Time().UTC(); r.State == attack.Ended {
		r.End = r.Seen
	}
	r.PeakPPS, r.PeakBPS, r.ThresholdPPS, r.ThresholdBPS = math.Round(in.peak.pps), math.Round(in.peak.bps), math.Round(in.threshold.pps), math.Round(in.threshold.bps)
	r.ReportDelay, r.Graph, r.Classes = time.Duration(in.hold)*time.Second, in.graph.until(in.last), nil
	for c := range total {
		if in.classes.has(c) {
			r.Classes = append(r.Classes, classes[c].name)
		}
	}
	in.reported, e.changed = e.clock, append(e.changed, new(*r))
}

func (e *Engine) end(in *incident, reason string) {
	t := in.target
	if reason != attack.EndMerged {
		e.update(in)
	}
	e.close(in, reason)
	e.incidents = slices.DeleteFunc(e.incidents, func(other *incident) bool { return other == in })
	if t.incident, t.judgeFrom, t.rate = nil, in.last+1, 0; t.level == carpetLevel {
		e.forget(t)
	}
}

func (e *Engine) close(in *incident, reason string) {
	r := &in.record
	r.State, r.EndReason, r.Live, r.Signature, r.Normal = attack.Ended, reason, false, nil, nil
	r.PPS, r.BPS, r.DroppedPPS, r.DroppedBPS = 0, 0, 0, 0
	e.announce(in, attack.EventEnd)
}
